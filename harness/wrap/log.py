"""A command's output on its way to a file, with keys masked before they reach the disk."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.common.secrets import Secrets, environment_secrets

_CHUNK_BYTES = 1 << 16
_LONGEST_LINE_BYTES = 1 << 24
_LAST_OUTPUT_S = 5.0  # a process that outlives the command may hold the pipe open


@contextmanager
def masked_log(path: Path, environment: Mapping[str, str]) -> Iterator[int]:
    """A descriptor for the command to write to. What it gets is appended to `path`, line by line."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    secrets = environment_secrets(environment=environment)
    reader, writer = os.pipe()
    copier = threading.Thread(target=_copy, args=(reader, path, secrets), daemon=True)
    copier.start()
    try:
        yield writer
    finally:
        os.close(writer)
        copier.join(_LAST_OUTPUT_S)
        with suppress(OSError):
            _mask_again(path, secrets.with_relayed())


def _copy(reader: int, path: Path, secrets: Secrets) -> None:
    held = bytearray()
    with open(reader, "rb", buffering=0) as pipe:
        while chunk := pipe.read(_CHUNK_BYTES):
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            held += chunk[:end]
            if end or len(held) > _LONGEST_LINE_BYTES:
                _append(path, bytes(held), secrets)
                held.clear()
            held += chunk[end:]
    _append(path, bytes(held), secrets)


def _append(path: Path, lines: bytes, secrets: Secrets) -> None:
    with suppress(OSError), path.open("ab") as file:  # on a full disk, the command must not block
        file.write(secrets.with_relayed().scrub(lines, error=True))


def _mask_again(path: Path, secrets: Secrets) -> None:
    """A key from the command's own settings is known only once a call has carried it."""
    with path.open("rb") as file:
        if all(secrets.scrub(line, error=True) == line for line in file):
            return
        file.seek(0)
        with atomic_write(path) as masked:
            masked.writelines(secrets.scrub(line, error=True) for line in file)
