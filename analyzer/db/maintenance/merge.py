"""Joining stores.

Invariants:
- A source is only read. Each file arrives whole or not at all, and merging again changes nothing.
- Two executions that share a name stay two runs: the one that arrives later is renamed.
- Of two copies of a segment, the one with more sound records stays.
- A run that is held here is removed only if a source has forgotten it and the user agrees.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtoll.analyzer.db.maintenance.forget import erase, require_unused
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.copy import copy_segment, is_damaged, is_more_complete
from memtoll.proxy.store.folder import EDIT_LOCK, Segment, run_key
from memtoll.proxy.store.runs import Run, read_runs
from memtoll.proxy.store.tombstones import Tombstone, mark_undone, tombstones, withdraw, write_tombstone


@dataclass
class Merged:
    """What one source gave."""

    new_runs: int = 0
    grown_runs: int = 0
    known_runs: int = 0
    forgotten_runs: int = 0
    notes: list[str] = field(default_factory=list)


def source_store(folder: str | Path) -> Store:
    """The store in `folder`, or in its `.memtoll`."""
    path = Path(folder).expanduser()
    for candidate in (path, path / ".memtoll"):
        if (candidate / "tape").is_dir():
            os.listdir(candidate / "tape")  # a folder that cannot be read must not pass for an empty one
            return Store.at(candidate)
    problem = "is not a store: it has no `tape` folder" if path.exists() else "does not exist"
    raise InputError(f"{folder} {problem}. Name the folder in which the runs were stored.")


def merge(
    store: Store, sources: Sequence[Store], may_remove: Callable[[list[Run]], bool] = lambda runs: False
) -> tuple[list[Merged], list[str]]:
    """What each source gave, and the runs that were removed here because a source had forgotten them.

    `may_remove` is asked before any is removed. If it says no, they stay and the merge goes on.
    """
    # Read first, so that a source in a newer format is refused before anything is written.
    offered = [list(read_runs(source, unreadable=True).values()) for source in sources]
    store.create()
    with store.lock(EDIT_LOCK):
        removed = _carry_tombstones(
            store, [tombstone for source in sources for tombstone in tombstones(source)], may_remove
        )
        undone = [_carry_undoing(store, source) for source in sources]
        merger = _Merger(store)
        results = [merger.add(theirs) for theirs in offered]
    for merged, notes in zip(results, undone, strict=True):
        merged.notes += notes
    return results, removed


def _carry_undoing(store: Store, source: Store) -> list[str]:
    """An import that the source took back is taken back here too."""
    if not (marks := source.undone() - store.undone()):
        return []
    runs = (run for run in read_runs(store).values() if any(s.identity in marks for s in run.segments))
    imports = [each for run in runs for each in run.imports if each.segment.identity in marks]
    for each in imports:
        withdraw(store, each.segment)
    for identity in marks:
        mark_undone(store, identity)
    return [f"The import of {each} was undone there, and so is undone here." for each in imports]


def repeated_imports(store: Store) -> list[list[str]]:
    """Groups of runs that are one result file imported in several stores, and now pass for several trials."""
    groups: dict[tuple[CellKey, str], dict[str, None]] = {}
    for run in read_runs(store).values():
        if run.start.upstream is None and run.root == run.name and not run.contents.attempts:
            for scoring in run.contents.scorings:
                if scoring.digest and scoring.outcomes[0].trial is None:
                    groups.setdefault((scoring.cell, scoring.digest), {})[run.name] = None
    return [list(runs) for runs in groups.values() if len(runs) > 1]


def _covered(runs: Iterable[Run], marks: list[Tombstone]) -> list[Run]:
    return [run for run in runs if any(tombstone.covers(run) for tombstone in marks)]


def _carry_tombstones(
    store: Store, theirs: list[Tombstone], may_remove: Callable[[list[Run]], bool]
) -> list[str]:
    ours = read_runs(store, unreadable=True)
    to_delete = _covered(ours.values(), theirs)
    if to_delete and not may_remove(to_delete):
        theirs = [tombstone for tombstone in theirs if not _covered(to_delete, [tombstone])]
        to_delete = []
    if to_delete:
        try:
            require_unused(to_delete, ours.values())
        except MemtollError as error:
            names = ", ".join(repr(run.name) for run in to_delete)
            raise MemtollError(
                f"A source has forgotten {names}, which this store still needs. {error}"
            ) from error
        erase(store, to_delete)
    kept = [run for run in ours.values() if run not in to_delete]
    existing = {tombstone.key: tombstone for tombstone in tombstones(store)}
    for tombstone in theirs:
        if any(tombstone.hides(run.key, run) for run in kept):
            # Another run here has the same name, so only the ids can say which one was forgotten.
            tombstone = replace(tombstone, before_us=0)
        known = existing.get(tombstone.key)
        if not known or tombstone.before_us > known.before_us or not tombstone.ids <= known.ids:
            write_tombstone(store, tombstone)
    return [run.name for run in to_delete]


def _damage_notes(
    run: str, theirs: list[Segment], wanted: list[Segment], ours: Mapping[str, Segment]
) -> Iterator[str]:
    for segment in theirs:
        own = ours.get(segment.identity)
        if is_damaged(segment):
            if segment in wanted or (own and is_damaged(own)):
                yield (
                    f"A segment of {run} is damaged in the source, and only what lies before the damage is "
                    "here. Merging a sound copy mends it."
                )
            else:
                yield f"A segment of {run} is damaged in the source. The copy here is sound, and stays."
        elif own and segment in wanted and is_damaged(own):
            yield f"A damaged segment of {run} was mended from the source."


class _Merger:
    """The runs of the store being merged into, kept up to date as more arrive."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tombstones = tombstones(store)
        held = read_runs(store, unreadable=True).values()
        self._keys = {run.key for run in held}
        self._name_of = {start_id: run.name for run in held for start_id in run.ids}
        self._nameless = {run.key for run in held if not run.starts}
        self._undone = store.undone()

    def add(self, theirs: list[Run]) -> Merged:
        merged = Merged()
        forgotten = {run.name for run in _covered(theirs, self._tombstones)}
        for run in theirs:
            if run.starts and run.name not in forgotten and (root := run.start.replay_of) in forgotten:
                forgotten.add(run.name)
                merged.notes.append(
                    f"{run.name} was left out: it holds the prompts of {root}, which was forgotten."
                )
        merged.forgotten_runs = len(forgotten)
        kept = [run for run in theirs if run.name not in forgotten]
        ours = {segment.identity: segment for segment in self._store.segments()}
        names = {run.name: self._name_for(run, ours) for run in kept}
        for run in kept:
            name = names[run.name]
            key = run_key(name) if run.starts else run.key
            renamed = {old: names[old] for old in {run.name, *run.needs} if names.get(old, old) != old}
            live = [each for each in run.segments if each.identity not in self._undone]
            wanted = [each for each in live if is_more_complete(each, ours.get(each.identity))]
            merged.notes += _damage_notes(run.name, live, wanted, ours)
            for segment in wanted:
                copy_segment(segment, self._store, key, name, renamed)
                if (own := ours.get(segment.identity)) and own.run_key != key:
                    own.path.unlink(missing_ok=True)  # it was too damaged to be told from a namesake's
            if wanted and key not in self._keys:
                merged.new_runs += 1
                if name != run.name:
                    merged.notes.append(
                        f"Another run here is or was called {run.name}, so this one is {name}."
                    )
            elif wanted:
                merged.grown_runs += 1
            else:
                merged.known_runs += 1
            if any(segment.is_being_written() for segment in wanted):
                merged.notes.append(f"{run.name} is still being recorded. Merge again when it has ended.")
            self._keys.add(key)
            self._name_of |= dict.fromkeys(run.ids, name)
        return merged

    def _name_for(self, run: Run, ours: Mapping[str, Segment]) -> str:
        if not run.starts:
            return run.name
        if known := next((self._name_of[each] for each in sorted(run.ids) if each in self._name_of), None):
            return known
        held_as = {ours[each.identity].run_key for each in run.segments if each.identity in ours}
        if run.key in held_as and run.key in self._nameless:  # our copy is too damaged to say which run it is
            return run.name
        if run.key in self._keys or any(tombstone.hides(run.key, run) for tombstone in self._tombstones):
            return f"{run.name}-{run.start.id[:8]}"
        return run.name
