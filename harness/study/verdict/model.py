"""A study's verdict. `verdict.json` is these records as they stand, and a released key keeps its meaning."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from memtoll.harness.study.plan.schema import Split
from memtoll.proxy.common.cell import CellKey

Status = Literal["SUPPORTED", "DIRECTION_ONLY", "NOT_SUPPORTED", "NOT_RUN"]
Overall = Literal["SUPPORTED", "PARTIAL", "NOT_SUPPORTED", "NOT_RUN"]
Registration = Literal["locked", "locked-after-results", "exploratory"]


class Evidence(Struct, frozen=True, kw_only=True):
    """One figure that a claim rests on."""

    measure: Literal["gain", "change", "harm", "cost-ratio", "rise"]
    cell: CellKey
    group: str | None = None
    tasks: int
    estimate: float
    interval: tuple[float, float] | None
    p: float | None = None
    """Holm-corrected for a cell's gain, as in the report."""
    in_part: bool = False
    """Some tasks lost only part of their score, and count in a harm by that part."""
    status: Status


class ClaimResult(Struct, frozen=True, kw_only=True):
    kind: str
    name: str
    statement: str
    status: Status
    evidence: tuple[Evidence, ...] = ()
    remark: str = ""
    """Why it was not run, or was held back from SUPPORTED."""


class Deviation(Struct, frozen=True, kw_only=True):
    reason: str
    changes: tuple[str, ...]
    episodes_before: int


class Unfinished(Struct, frozen=True, kw_only=True):
    cell: CellKey
    episodes: int


class Verdict(Struct, frozen=True, kw_only=True):
    study: str
    split: Split
    verdict: Overall | None
    """None: the plan makes no claim."""
    claims: tuple[ClaimResult, ...]
    scope: str
    registration: Registration
    episodes_before_lock: int
    deviations: tuple[Deviation, ...]
    planned_episodes: int
    unfinished: tuple[Unfinished, ...]
    test_looks_under_changed_plan: int = 0
    """As the next, but only of plans under which a test task was answered or scored."""
    test_runs_under_changed_plan: int
    """The plans, after the first, under which the test tasks were run or scored."""
    spent_usd: float | None
    """All that went upstream for the study: pilots, builds, tuning and earlier plans too."""
    spend_is_lower_bound: bool
    max_spend: float | None


def overall(statuses: Sequence[Status]) -> Overall | None:
    """A claim that was not run may yet hold, so it keeps the others from refuting the study."""
    if not statuses:
        return None
    first = statuses[0]
    return first if first != "DIRECTION_ONLY" and len(set(statuses)) == 1 else "PARTIAL"
