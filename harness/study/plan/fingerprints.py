"""Hashes of settings, files and checkouts. Each depends on content alone, never on a place or a time."""

import hashlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from memtoll.proxy.common.errors import InputError


def digest(data: Any) -> str:
    """The SHA-256 of plain data or structs. A key's order does not count, nor a struct's default values,
    so a release that adds a setting leaves old hashes as they were."""
    return hashlib.sha256(msgspec.json.encode(stated(data), order="sorted")).hexdigest()


def stated(data: Any) -> Any:
    """`data` as dicts and lists, without the fields of structs that hold their default."""
    if isinstance(data, msgspec.Struct):
        config = data.__struct_config__
        found = {config.tag_field: config.tag} if config.tag_field else {}
        for field in msgspec.structs.fields(data):
            factory = field.default_factory
            default = field.default if factory is msgspec.NODEFAULT else factory()
            if (value := getattr(data, field.name)) != default:
                found[field.encode_name] = stated(value)
        return found
    if isinstance(data, dict):
        return {key: stated(value) for key, value in data.items()}
    return [stated(item) for item in data] if isinstance(data, list | tuple) else data


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def path_digest(path: Path) -> str:
    """The SHA-256 of a file, or of a folder's names and files. Hidden files and bytecode are left out."""
    try:
        if not path.is_dir():
            return file_digest(path)
        files = {file.relative_to(path): file for file in path.rglob("*") if file.is_file()}
        return digest(
            {
                os.fsencode(name).hex(): file_digest(file)
                for name, file in files.items()
                if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
            }
        )
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror}. "
            "Paths in a study are relative to its file."
        ) from error


class CodeDigest(msgspec.Struct, frozen=True):
    whole: str
    """Of a module of the user's and the local modules that it imports."""
    entry: str
    """Of that module alone."""


class Checkout(msgspec.Struct, frozen=True):
    commit: str
    dirty: bool
    """Some tracked file differs from the commit."""
    content: str
    """A hash of the tracked files as they stand. It alone says whether the code changed."""
    holds_study: bool
    """The study lives in the same repository, so committing the study itself moves `commit`."""


def _git(folder: Path, *arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    return subprocess.run(command, capture_output=True, check=True, stdin=subprocess.DEVNULL).stdout


def checkout_of(folder: Path, own_files: Sequence[Path]) -> Checkout | None:
    """The state of the repository that `folder` is in, or None if git tracks nothing in that folder.

    In the study's own repository only what is under `folder` counts, less the study's `own_files`.
    """
    try:
        top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").removesuffix(b"\n")))
        holds_study = own_files[0].resolve().is_relative_to(top)
        if not holds_study and _git(folder, "ls-files"):
            folder = top
        commit = _git(folder, "rev-parse", "HEAD").decode().strip()
        staged = _git(folder, "ls-files", "--stage", "-z").split(b"\0")[:-1]
        changed = _git(folder, "diff", "HEAD", "--name-only", "--relative", "--no-renames", "-z")
    except (OSError, subprocess.CalledProcessError):
        return None
    root = folder.resolve()
    skipped = tuple(os.fsencode(os.path.relpath(path.resolve(), root)) + b"/" for path in own_files)
    blobs = {name: entry.split()[1].decode() for entry, _, name in (line.partition(b"\t") for line in staged)}
    blobs = {name: blob for name, blob in blobs.items() if not (name + b"/").startswith(skipped)}
    dirty = [name for name in changed.split(b"\0")[:-1] if not (name + b"/").startswith(skipped)]
    for name in dirty:
        # As git would name it, so that committing a change leaves the hash as it was.
        if (root / os.fsdecode(name)).is_file():
            blobs[name] = _git(folder, "hash-object", "--", os.fsdecode(name)).decode().strip()
        else:
            blobs.pop(name, None)
    if not blobs:
        return None
    content = digest({name.hex(): blob for name, blob in blobs.items()})
    return Checkout(commit, bool(dirty), content, holds_study)
