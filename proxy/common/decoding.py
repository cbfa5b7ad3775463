"""Reading a user's file as text. chardet chooses the encoding, and a guess is always reported."""

import warnings
from collections.abc import Callable
from pathlib import Path

from memtoll.proxy.common.errors import InputError

# Logs hold terminal colours and DOS files end in Ctrl-Z, for which chardet would call them binary.
_CONTROLS_AS_SPACES = bytes.maketrans(b"\a\b\x0e\x0f\x1a\x1b", b"      ")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class InputWarning(UserWarning):
    """Something in a user's file was guessed or skipped. The commands print it as a warning."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder. Name a file in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if data.startswith(_LFS_POINTER):
        raise InputError(f"{path} is only a Git LFS pointer. Run `git lfs pull` in its repository.")
    return data


def decode_text(
    data: bytes, name: str, encoding: str | None = None, notify: Callable[[str], None] = warn
) -> str:
    """The text of the file `name`, with `\\n` for line ends. `notify` is told if its encoding is a guess."""
    if not encoding:
        import chardet  # slow to load, and most proxies read no file

        encoding = chardet.detect(
            data.translate(_CONTROLS_AS_SPACES),
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            max_bytes=len(data.rstrip(b"\0")) + 1,  # all but any padding at its end
            prefer_superset=False,
        )["encoding"]
        if not encoding:
            raise InputError(
                f"{name} is not a text file. If it is compressed, unpack it. Save a table as xlsx or CSV, "
                "and anything else as plain text."
            )
        if not (data.isascii() or encoding.lower().startswith("utf")):
            notify(
                f"{name} is not UTF-8 and was read as {encoding}. If its text looks wrong, save it as UTF-8."
            )
    try:
        return data.decode(encoding).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except LookupError as error:
        raise InputError(
            f"There is no encoding {encoding!r}. Give one such as utf-8, cp1252 or cp932.",
            settings=("encoding",),
        ) from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{name}, line {line}, is not {encoding.upper()} text. Save the whole file as UTF-8."
        ) from error
