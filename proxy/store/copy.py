"""Copying one segment into a store, perhaps under another run's name."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.store.folder import CLOSED_SUFFIX, OPEN_SUFFIX, Segment, SegmentReader, Store
from memtoll.proxy.store.records import FORMAT, RunRecord, RunStart, SegmentEnd, SegmentStart
from memtoll.proxy.store.segment import SegmentEncoder


def is_damaged(segment: Segment) -> bool:
    reader = SegmentReader(segment)
    deque(reader, maxlen=0)
    return reader.state == "damaged"


def is_more_complete(theirs: Segment, ours: Segment | None) -> bool:
    """Whether their copy holds more: ours is absent, was taken during the recording, or is damaged."""
    if ours is None:
        return True
    if ours.is_being_written() or (ours.path.suffix == theirs.path.suffix and _same_bytes(theirs, ours)):
        return False
    return _extent(theirs) > _extent(ours)


def _same_bytes(one: Segment, other: Segment) -> bool:
    with one.open() as first, other.open() as second:
        return first.read() == second.read()


def _extent(segment: Segment) -> tuple[int, bool]:
    reader = SegmentReader(segment)
    return sum(1 for _ in reader), reader.state == "closed"


def copy_segment(segment: Segment, store: Store, key: str, run: str, renamed: Mapping[str, str]) -> None:
    """Put a segment in the store as part of `run`. With any run `renamed`, its records are written anew."""
    source = segment.open()
    # Written anew, a damaged segment only stops early, and an open one would then pass for interrupted.
    suffix = CLOSED_SUFFIX if renamed and is_damaged(segment) else Path(source.name).suffix
    target = store.tape / f"{key}-{segment.identity}{suffix}"
    with source, atomic_write(target, private=True) as file:
        if renamed:
            rewrite(segment, file, run, lambda record: _renamed(record, run, renamed))
        else:
            shutil.copyfileobj(source, file)
    if segment.modified_ns > target.stat().st_mtime_ns:  # its writer's clock was ahead of ours
        os.utime(target, ns=(segment.modified_ns, segment.modified_ns))
    twin = OPEN_SUFFIX if target.suffix == CLOSED_SUFFIX else CLOSED_SUFFIX
    target.with_suffix(twin).unlink(missing_ok=True)


def _renamed(record: RunRecord, run: str, renamed: Mapping[str, str]) -> RunRecord:
    if isinstance(record, RunStart):
        root = record.replay_of and renamed.get(record.replay_of, record.replay_of)
        record = replace(record, replay_of=root, uses=tuple(renamed.get(name, name) for name in record.uses))
    return replace(record, run=run)


def rewrite(segment: Segment, file: BinaryIO, run: str, change: Callable[[RunRecord], RunRecord]) -> None:
    """The copy ends as the original does, so damage or an interruption is still reported."""
    encode, reader = SegmentEncoder().encode, SegmentReader(segment)
    file.write(encode(SegmentStart(format=FORMAT, run=run)))
    for record in reader:
        file.write(encode(change(record)))
    if reader.state == "closed":
        file.write(encode(SegmentEnd()))
