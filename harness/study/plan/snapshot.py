"""A snapshot: a plan at one moment, with hashes of all that it depends on. A lock is a list of snapshots.

A snapshot holds no key and no local path, and is enough to judge a study's results without its files.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from memtoll.analyzer.report.options import WHOLE_RUN
from memtoll.analyzer.report.stopping.model import StoppingRule
from memtoll.harness.study.plan.fingerprints import Checkout
from memtoll.harness.study.plan.privacy import LOCAL
from memtoll.harness.study.plan.schema import Plan, Split
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.settings import convert
from memtoll.proxy.common.text import shortened


class PlannedCell(CellKey, frozen=True, kw_only=True):
    identities: dict[Split, str]
    """Episodes count for this cell only if they were run under the same identity."""
    carries_over: bool = False
    carries_within: str | None = None

    @property
    def carries(self) -> str:
        """How far its memory passes between tasks, as a report takes it. Empty if it does not."""
        return self.carries_within or (WHOLE_RUN if self.carries_over else "")


class Alias(Struct, frozen=True):
    """While something has the hash `current`, it goes by `released`, the hash that release 0.1.0 gave it."""

    current: str
    released: str


class Snapshot(Struct, frozen=True, kw_only=True):
    design: str
    """The plan's hash. It leaves out comments, and the limits on spend, time and parallelism."""
    file: str
    """The SHA-256 of the file's text, with Unix line ends."""
    settings: dict[str, Any]
    settings_digest: str
    """Of the settings before keys and paths were withheld."""
    inputs: dict[str, str]
    rules: dict[str, str]
    checkouts: dict[str, Checkout]
    cells: tuple[PlannedCell, ...]
    tasks: dict[Split, dict[str, dict[str, str]]]
    """Each task, with the attributes that the plan's analysis and claims name."""
    scorers: dict[Split, str]
    imported: bool = False
    """The results existed, and the study runs nothing."""
    cautions: tuple[str, ...] = ()
    aliases: dict[str, Alias] | None = None
    """None in a snapshot that release 0.1.0 made."""
    stopping: StoppingRule | None = None
    blocks: tuple[tuple[str, ...], ...] = ()
    """The test tasks of each look."""

    def rule_for(self, split: Split) -> StoppingRule | None:
        """Tuning tasks are always run in full."""
        return self.stopping if split == "test" else None

    def plan(self) -> Plan:
        """The settings that every kind of study has."""
        common = {key: value for key, value in self.settings.items() if key in Plan.__struct_fields__}
        return convert(common, Plan, "The plan")


def changes(old: Snapshot, new: Snapshot) -> tuple[str, ...]:
    """What differs, a line each."""
    # Releases differ in what they withhold, so settings and labels are compared only once the hashes differ.
    found: list[str] = []
    if old.settings_digest != new.settings_digest:
        withheld = "a value that is withheld here (a key, a variable or a local path) changed"
        found += list(_changed_settings(old.settings, new.settings, "")) or [withheld]
    elif old.file != new.file:
        found.append("the file's comments or layout changed")
    if old.design != new.design:
        found += _changed_hashes("the input", old.inputs, new.inputs)
    found += _changed_hashes("the rules of the arm", old.rules, new.rules)
    for label in sorted(old.checkouts.keys() | new.checkouts.keys()):
        before, after = old.checkouts.get(label), new.checkouts.get(label)
        if _code(before) != _code(after):
            found.append(f"the code in {label}: {checkout_state(before)} -> {checkout_state(after)}")
    earlier = {cell.key: cell.identities["test"] for cell in old.cells}
    if renewed := [it.label for it in new.cells if earlier.get(it.key) not in (None, it.identities["test"])]:
        found.append(f"any earlier episodes no longer count for {', '.join(renewed)}")
    if not found and old.design != new.design:
        found.append("the tasks or their scoring changed")
    return tuple(found)


def _code(checkout: Checkout | None) -> tuple[str, str | None] | None:
    if checkout is None:
        return None
    return checkout.content, None if checkout.holds_study else checkout.commit


def checkout_state(checkout: Checkout | None) -> str:
    if checkout is None:
        return "not under git"
    return f"commit {checkout.commit[:12]}" + (" with uncommitted changes" if checkout.dirty else "")


def _hashes_withheld(own: Mapping[str, str], other: Mapping[str, str]) -> set[str]:
    """Those under a label that `other` lacks, and of which another release may withhold more or less."""
    return {value for label, value in own.items() if label.startswith(LOCAL) and label not in other}


def _changed_hashes(what: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    renamed = _hashes_withheld(old, new) & _hashes_withheld(new, old)
    for label in sorted(old.keys() | new.keys()):
        if old.get(label) != new.get(label) and {old.get(label), new.get(label)} - {None} - renamed:
            how = "was added" if label not in old else "was removed" if label not in new else "changed"
            yield f"{what} {label} {how}"


def _changed_settings(old: Any, new: Any, place: str) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _changed_settings(old.get(key), new.get(key), f"{place}.{key}" if place else key)
    elif isinstance(old, list | None) and isinstance(new, list | None) and (old or new):
        yield from _changed_list(old or [], new or [], place)
    else:
        yield f"{place}: {_shown(old)} -> {_shown(new)}"


def _changed_list(old: list[Any], new: list[Any], place: str) -> Iterator[str]:
    if len(old) == len(new):
        for number, (before, after) in enumerate(zip(old, new, strict=True), 1):
            yield from _changed_settings(before, after, f"{place} #{number}")
        return
    removed, added = [item for item in old if item not in new], [item for item in new if item not in old]
    if removed:
        yield f"{place}: removed {_shown(removed)}"
    if added:
        yield f"{place}: added {_shown(added)}"
    if not removed and not added:
        yield f"{place}: {_shown(old)} -> {_shown(new)}"


def _shown(value: Any) -> str:
    return "not set" if value is None else shown(value, 200)


def shown(value: Any, longest: int = 80) -> str:
    """A value as JSON, cut short for a message."""
    return shortened(json.dumps(value, ensure_ascii=False, default=str), longest)
