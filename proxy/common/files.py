"""Writing a study's files whole or not at all, since shards may write them at the same time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from memtoll.proxy.common.ids import new_id
from memtoll.proxy.common.text import escape_surrogates


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{new_id()}")
    try:
        draft.write_bytes(escape_surrogates(text).encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def json_text(data: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(data), indent=2).decode() + "\n"


def write_json(path: Path, data: Any) -> None:
    write_text(path, json_text(data))


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """A file that only its owner can read, and that appears whole or not at all."""
    draft = path.with_name(f"{path.stem}.{new_id()}.new")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
