"""Writing a file whole or not at all, since a process may be killed and shards may write at the same time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any, BinaryIO

import msgspec

from memtoll.proxy.common.text import escape_surrogates


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends. Only its owner can read a `private` one."""
    draft = path.with_name(f"{path.stem}.{token_hex(12)}.new")
    mode = 0o600 if private else 0o666
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(escape_surrogates(text).encode())


def json_text(data: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(data), indent=2).decode() + "\n"


def write_json(path: Path, data: Any) -> None:
    write_text(path, json_text(data))
