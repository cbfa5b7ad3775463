"""The model APIs, read from bytes into one set of records.

Invariants:
- Nothing here does I/O.
- Only decompressing, `parse_json` and `EventSplitter` raise, and only `ValueError`s. The rest take any bytes.
- All text in a record can be stored: lone surrogates and bad UTF-8 are spelled out.

To add an API, write a module with a `Dialect` and list it in `apis.py`.
"""
