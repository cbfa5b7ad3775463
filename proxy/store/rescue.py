"""Calls that a store could not take, kept in a temporary store until it can."""

import os
import shutil
import tempfile
from pathlib import Path

from memtoll.proxy.store.folder import EDIT_LOCK, SegmentReader, Store, run_key
from memtoll.proxy.store.records import Call, RunStart
from memtoll.proxy.store.writer import Tape


def _prefix(store: Store) -> str:
    return f"memtoll-rescue-{run_key(str(store.root.resolve()))}-"


def open_rescue(tape: Tape) -> Tape:
    return Tape(Store.at(tempfile.mkdtemp(prefix=_prefix(tape.store))), tape.start)


def discard_rescue(rescue: Tape) -> None:
    rescue.close()
    shutil.rmtree(rescue.store.root, ignore_errors=True)


def take_back_rescued(store: Store) -> int:
    """Move the store's rescued calls into it, and return how many it lacked. Raises `TapeError`."""
    folders = list(Path(tempfile.gettempdir()).glob(f"{_prefix(store)}*"))
    if not folders or not store.tape.is_dir():
        return 0
    with store.lock(EDIT_LOCK):
        own = (folder for folder in folders if folder.exists() and folder.lstat().st_uid == os.getuid())
        return sum(_take_back(Store(folder), store) for folder in own)


def _take_back(rescue: Store, store: Store) -> int:
    segments, forgotten, taken = rescue.segments(), store.forgotten(), 0
    if not segments or any(segment.is_being_written() for segment in segments):
        return 0
    for segment in segments:
        records = iter(SegmentReader(segment))
        start = next(records, None)
        if isinstance(start, RunStart) and segment.created_us > forgotten.get(segment.run_key, -1):
            present = {record.id for record in store.records(start.run)}
            with Tape(store, start) as tape:
                for call in records:
                    if isinstance(call, Call) and call.id not in present:
                        tape.append(call)
                        taken += 1
    shutil.rmtree(rescue.root)
    return taken
