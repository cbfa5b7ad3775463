"""Writing a study's files whole or not at all, since shards may write them at the same time."""

from pathlib import Path
from typing import Any

import msgspec

from memtoll.proxy.records import new_id
from memtoll.proxy.text import storable


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{new_id()}")
    try:
        draft.write_bytes(storable(text).encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def json_text(data: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(data), indent=2).decode() + "\n"


def write_json(path: Path, data: Any) -> None:
    write_text(path, json_text(data))
