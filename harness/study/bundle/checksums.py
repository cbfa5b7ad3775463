"""Copying an untrusted bundle's plain files to a scratch folder, and checking their sums."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from memtoll.harness.study.bundle.layout import SUMS
from memtoll.harness.study.plan.fingerprints import file_digest

# What publishing a folder, or looking at it, leaves in it.
_IGNORED = (".git", ".gitattributes", ".DS_Store", "Thumbs.db")
_LINE = re.compile(r"([0-9a-fA-F]{64}) [ *](?:\./)?(.+)")


def copy_plain_files(source: Path, target: Path, inside: str = "") -> Iterator[str]:
    """Yields a problem for each link or special file, which is neither followed nor opened."""
    (target / inside).mkdir(exist_ok=True)
    for name in sorted(os.listdir(source / inside)):
        relative = f"{inside}{name}"
        mode = (source / relative).lstat().st_mode
        if name in _IGNORED:
            continue
        if stat.S_ISDIR(mode) and not inside:
            yield from copy_plain_files(source, target, f"{relative}/")
        elif stat.S_ISREG(mode):
            shutil.copyfile(source / relative, target / relative)
        else:
            what = "a link" if stat.S_ISLNK(mode) else "not a plain file"
            yield f"{relative} is {what}, which a bundle never holds."


def check_sums(folder: Path) -> Iterator[str]:
    """Names in the list are only compared with the files found, so none can lead out of the folder."""
    present = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    if present.pop(SUMS, None) is None:
        yield f"{SUMS} is missing."
        return
    listed = set()
    for number, line in enumerate((folder / SUMS).read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if not (entry := _LINE.fullmatch(line)):
            if line.strip():
                yield f"{SUMS}, line {number}, is not a sum and a file's name."
            continue
        listed.add(name := entry[2])
        if name not in present:
            if name != SUMS:  # `sha256sum * > SHA256SUMS` lists itself
                yield f"{name} is listed in {SUMS} but is missing."
        elif file_digest(present[name]) != entry[1].lower():
            yield f"{name} does not match its sum."
    for name in sorted(present.keys() - listed):
        yield f"{name} is an extra file, not listed in {SUMS}."
