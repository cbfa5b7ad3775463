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
from memtoll.proxy.store.run_files import EDIT_LOCK, Holding, Tombstone, erect, holdings, tombstones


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
    raise InputError(f"{folder} {problem}. Name the folder that was given to --store.")


def merge(store: Store, sources: Sequence[Store]) -> tuple[list[Merged], list[str]]:
    """What each source gave, and the runs that were removed here because a source had forgotten them."""
    offered = [list(holdings(source).values()) for source in sources]  # refuses a newer format
    store.create()
    with store.lock(EDIT_LOCK):
        removed = _carry_tombstones(store, [stone for source in sources for stone in tombstones(source)])
        shelf = _Shelf(store)
        return [shelf.take(theirs) for theirs in offered], removed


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
    ours = holdings(store)
    if doomed := [holding for holding in ours.values() if any(stone.covers(holding) for stone in theirs)]:
        try:
            require_unused(doomed, ours.values())
        except MemtollError as error:
            names = ", ".join(repr(holding.name) for holding in doomed)
            raise MemtollError(
                f"A source has forgotten {names}, which this store still needs. {error}"
            ) from error
        erase(store, doomed)
    spared = [holding for holding in ours.values() if holding not in doomed]
    standing = {stone.key: stone for stone in tombstones(store)}
    for stone in theirs:
        if any(stone.hides(holding.key, holding) for holding in spared):
            stone = replace(stone, before_us=0)  # a namesake lives here, so only its ids can say what is dead
        known = standing.get(stone.key)
        if not known or stone.before_us > known.before_us or not stone.ids <= known.ids:
            erect(store, stone)
    return [holding.name for holding in doomed]


class _Shelf:
    """The runs of the store being merged into, kept up to date as more arrive."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stones = tombstones(store)
        held = holdings(store).values()
        self._keys = {holding.key for holding in held}
        self._name_of = {start_id: holding.name for holding in held for start_id in holding.ids}

    def take(self, theirs: list[Holding]) -> Merged:
        merged = Merged()
        dead = {holding.name for holding in theirs if any(stone.covers(holding) for stone in self._stones)}
        for holding in theirs:
            if holding.starts and holding.name not in dead and (root := holding.starts[0].replay_of) in dead:
                dead.add(holding.name)
                merged.notes.append(
                    f"{holding.name} was left out: it holds the prompts of {root}, which was forgotten."
                )
        merged.forgotten_runs = len(dead)
        living = [holding for holding in theirs if holding.name not in dead]
        names = {holding.name: self._name_for(holding) for holding in living}
        ours = {(segment.run_key, identity(segment)): segment for segment in self._store.segments()}
        for holding in living:
            name = names[holding.name]
            key = run_key(name) if holding.starts else holding.key
            renamed = {
                old: names[old] for old in {holding.name, *holding.needs} if names.get(old, old) != old
            }
            wanted = [each for each in holding.segments if improves(each, ours.get((key, identity(each))))]
            for segment in wanted:
                copy_segment(segment, self._store, key, name, renamed)
            if key not in self._keys:
                merged.new_runs += 1
                if name != holding.name:
                    merged.notes.append(
                        f"Another run here is or was called {holding.name}, so this one is {name}."
                    )
            elif wanted:
                merged.grown_runs += 1
            else:
                merged.known_runs += 1
            if any(segment.is_being_written() for segment in wanted):
                merged.notes.append(f"{holding.name} is still being recorded. Merge again when it has ended.")
            self._keys.add(key)
            self._name_of |= dict.fromkeys(holding.ids, name)
        return merged

    def _name_for(self, holding: Holding) -> str:
        if not holding.starts:
            return holding.name
        if known := next(
            (self._name_of[each] for each in sorted(holding.ids) if each in self._name_of), None
        ):
            return known
        if holding.key in self._keys or any(stone.hides(holding.key, holding) for stone in self._stones):
            return f"{holding.name}-{holding.starts[0].id[:8]}"
        return holding.name
