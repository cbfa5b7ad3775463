"""The audit's input (`Scope`) and its results."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from memtoll.proxy.common.cell import CellKey

Severity = Literal["serious", "warning", "note"]
"""`serious`: a result may not mean what it seems to. `warning`: a figure is partial or in doubt."""

_MOST_LINES = 12


class Finding(Struct, frozen=True):
    code: str
    severity: Severity
    message: str
    """What is wrong, in a sentence or two."""
    evidence: tuple[str, ...] = ()
    """The figures behind it, a line each."""
    advice: str = ""
    cells: tuple[CellKey, ...] = ()
    """The cells whose verdicts it weakens. A baseline's cell stands for all that are compared with it."""


def evidence(lines: Iterable[str]) -> tuple[str, ...]:
    """Drop repeated lines, and keep at most `_MOST_LINES`."""
    kept = list(dict.fromkeys(lines))
    if len(kept) > _MOST_LINES:
        kept[_MOST_LINES - 1 :] = [f"and {len(kept) - _MOST_LINES + 1:,} more like these"]
    return tuple(kept)


class NotRun(Struct, frozen=True):
    """A check that lacked the data it needs."""

    code: str
    reason: str
    """A clause with no capital or full stop: `no calls were recorded`."""


class Audit(Struct, frozen=True):
    findings: tuple[Finding, ...] = ()
    """The most severe first."""
    not_run: tuple[NotRun, ...] = ()
    passed: tuple[str, ...] = ()
    """The codes of the checks that ran and found nothing."""


class Scope(Struct, frozen=True, kw_only=True):
    """The part of the store that a report covers."""

    cells: tuple[CellKey, ...]
    pairs: tuple[tuple[int, int], ...] = ()
    """Each comparison as two indexes into `cells`, the baseline's first."""
    unrun: dict[tuple[int, int], tuple[str, ...]] = {}
    """For a comparison that may stop early, the tasks beyond its blocks."""
    tiers: dict[str, dict[str, str]] = {}
    """For each attribute that the report splits by, every task's value."""
    clusters: dict[str, str] = {}
    """Each task's cluster, where tasks are not independent."""
    groupings: dict[str, dict[str, str]] = {}
    """The same as `tiers`, for every attribute that puts tasks in groups."""
    found: tuple[Finding, ...] = ()
    """What the report found in working out its verdicts."""
    only_first_tasks: frozenset[int] = frozenset()
    """The cells in which every task so far was the first that its memory met."""
    is_finished: bool = False
    """A study has every episode that it planned, so nothing is left to resume."""
    baseline_assumed: bool = False
    """The baseline was chosen by its name, as the arm without memory."""
    first_edition: bool = False
    """The report uses edition 1 of the methods, whose claims must not meet a wider check."""
    rejudged: bool = False
    """The scores are the verdicts of one judge, which `memtoll judge` asked for every arm."""
    scores_from_report: bool = False
    """The table `report_episodes` holds the scores as the report counts them."""
