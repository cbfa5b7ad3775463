"""Moving runs to another arm, with their calls, outcomes, replays and resumes.

Each segment is copied under the new arm and then withdrawn, so a merge carries the move to other stores. A
copy's name follows from its original's, so a move that was killed is finished by repeating it.
"""

import hashlib
from collections.abc import Iterable

from msgspec.structs import replace

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.store import Store
from memtoll.proxy.store.copy import is_damaged, rewrite
from memtoll.proxy.store.folder import EDIT_LOCK, Segment, SegmentReader
from memtoll.proxy.store.records import RunRecord
from memtoll.proxy.store.runs import Lineage, lineages, no_such_run, read_runs
from memtoll.proxy.store.tombstones import withdraw


def move_to_arm(store: Store, runs: Iterable[str], arm: str) -> list[str]:
    """Return the runs that changed. If any cannot be moved, none is."""
    with store.lock(EDIT_LOCK):
        held = read_runs(store)
        by_root, chosen = lineages(held.values()), {}
        for name in runs:
            if name not in held:
                raise no_such_run(name, held)
            chosen[held[name].root] = by_root[held[name].root]
        moves = [move for lineage in chosen.values() for move in _to_move(lineage, arm)]
        for run, segment in moves:
            _move(store, run, segment, arm)
    return list(dict.fromkeys(run for run, _ in moves))


def _to_move(lineage: Lineage, arm: str) -> list[tuple[str, Segment]]:
    """The segments that name another arm, or none, each with its run."""
    refusal = f"The run {lineage.root!r} cannot be moved"
    if any(start.labels for start in lineage.starts):
        raise InputError(f"{refusal}: it is part of a study, whose plan names its arm.")
    moves, others = [], set()
    for run in lineage:
        for segment in run.segments:
            if segment.is_being_written():
                raise InputError(f"{refusal}: it is still being recorded. Try again when it ends.")
            if is_damaged(segment):
                raise InputError(f"{refusal}: its tape is damaged. `memtoll check` names the files.")
            if arms := {getattr(record, "arm", arm) for record in SegmentReader(segment)} - {arm}:
                moves.append((run.name, segment))
                others |= arms
    if len(named := sorted(filter(None, others))) > 1:
        raise InputError(f"{refusal}: it holds several arms ({', '.join(named)}).")
    return moves


def _move(store: Store, run: str, segment: Segment, arm: str) -> None:
    def moved(record: RunRecord) -> RunRecord:
        return replace(record, arm=arm) if hasattr(record, "arm") else record

    new_id = hashlib.sha256(ascii((segment.identity, arm)).encode()).hexdigest()[:24]
    target = segment.path.with_stem(f"{segment.run_key}-{segment.created_us}-{new_id}")
    with atomic_write(target, private=True) as file:
        rewrite(segment, file, run, moved)
    withdraw(store, segment)
