"""Joining stores.

Invariants:
- A source is only read. Each file arrives whole or not at all, and merging again changes nothing.
- Two executions that share a name stay two runs: the one that arrives later is renamed.
- A run forgotten in any of the stores ends up forgotten here, and no other run does.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtoll.analyzer.db.maintenance.forget import erase, require_unused
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.copy import copy_segment, identity, improves
from memtoll.proxy.store.folder import run_key
from memtoll.proxy.store.histories import Cell, cell_of, histories
from memtoll.proxy.store.run_files import (
    EDIT_LOCK,
    RunFiles,
    Tombstone,
    run_files,
    tombstones,
    write_tombstone,
)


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


def merge(store: Store, sources: Sequence[Store]) -> tuple[list[Merged], list[str]]:
    """What each source gave, and the runs that were removed here because a source had forgotten them."""
    offered = [list(run_files(source).values()) for source in sources]  # refuses a newer format
    store.create()
    with store.lock(EDIT_LOCK):
        removed = _carry_tombstones(
            store, [tombstone for source in sources for tombstone in tombstones(source)]
        )
        merger = _Merger(store)
        return [merger.take(theirs) for theirs in offered], removed


def repeated_imports(store: Store) -> list[list[str]]:
    """Groups of runs that are one result file imported in several stores, and now pass for several trials."""
    unrecorded = {start.run for start in store.run_starts() if start.upstream is None and not start.replay_of}
    groups: dict[tuple[Cell, str], dict[str, None]] = {}
    for history in histories(store, unrecorded).values():
        for scoring in history.scorings:
            if scoring.digest and not history.calls and scoring.outcomes[0].trial is None:
                content = cell_of(scoring.arm, scoring.factors), scoring.digest
                groups.setdefault(content, {})[history.run] = None
    return [list(runs) for runs in groups.values() if len(runs) > 1]


def _carry_tombstones(store: Store, theirs: list[Tombstone]) -> list[str]:
    ours = run_files(store)
    if to_delete := [run for run in ours.values() if any(tombstone.covers(run) for tombstone in theirs)]:
        try:
            require_unused(to_delete, ours.values())
        except MemtollError as error:
            names = ", ".join(repr(run.name) for run in to_delete)
            raise MemtollError(
                f"A source has forgotten {names}, which this store still needs. {error}"
            ) from error
        erase(store, to_delete)
    spared = [run for run in ours.values() if run not in to_delete]
    standing = {tombstone.key: tombstone for tombstone in tombstones(store)}
    for tombstone in theirs:
        if any(tombstone.hides(run.key, run) for run in spared):
            tombstone = replace(
                tombstone, before_us=0
            )  # a namesake lives here, so only its ids can say what is dead
        known = standing.get(tombstone.key)
        if not known or tombstone.before_us > known.before_us or not tombstone.ids <= known.ids:
            write_tombstone(store, tombstone)
    return [run.name for run in to_delete]


class _Merger:
    """The runs of the store being merged into, kept up to date as more arrive."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tombstones = tombstones(store)
        held = run_files(store).values()
        self._keys = {run.key for run in held}
        self._name_of = {start_id: run.name for run in held for start_id in run.ids}

    def take(self, theirs: list[RunFiles]) -> Merged:
        merged = Merged()
        dead = {run.name for run in theirs if any(tombstone.covers(run) for tombstone in self._tombstones)}
        for run in theirs:
            if run.starts and run.name not in dead and (root := run.starts[0].replay_of) in dead:
                dead.add(run.name)
                merged.notes.append(
                    f"{run.name} was left out: it holds the prompts of {root}, which was forgotten."
                )
        merged.forgotten_runs = len(dead)
        living = [run for run in theirs if run.name not in dead]
        names = {run.name: self._name_for(run) for run in living}
        ours = {(segment.run_key, identity(segment)): segment for segment in self._store.segments()}
        for run in living:
            name = names[run.name]
            key = run_key(name) if run.starts else run.key
            renamed = {old: names[old] for old in {run.name, *run.needs} if names.get(old, old) != old}
            wanted = [each for each in run.segments if improves(each, ours.get((key, identity(each))))]
            for segment in wanted:
                copy_segment(segment, self._store, key, name, renamed)
            if key not in self._keys:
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

    def _name_for(self, run: RunFiles) -> str:
        if not run.starts:
            return run.name
        if known := next((self._name_of[each] for each in sorted(run.ids) if each in self._name_of), None):
            return known
        if run.key in self._keys or any(tombstone.hides(run.key, run) for tombstone in self._tombstones):
            return f"{run.name}-{run.starts[0].id[:8]}"
        return run.name
