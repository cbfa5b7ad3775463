"""The DuckDB database that is derived from the tape. `connect.py` is the way in."""
