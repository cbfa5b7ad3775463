"""A cell against its baseline cell."""

from typing import Literal

from msgspec import Struct, field

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.report.stopping.model import Stop
from memtoll.analyzer.stats import Interval, Method, Ratio
from memtoll.proxy.common.cell import CellKey

GainVerdict = Literal["helps", "harms", "equivalent", "inconclusive"]
RatioGap = Literal[
    "no-paired-tasks", "no-calls", "no-usage", "no-price", "free-baseline", "no-task-ids", "too-few-units"
]
"""Why there is no cost ratio; or, for the last two, why it has no interval."""
RATIO_GAPS: dict[RatioGap, str] = {
    "no-paired-tasks": "no task has a score on both sides",
    "no-calls": "some scored tasks have no recorded calls",
    "no-usage": "the usage of some calls is unknown",
    "no-price": "some calls have no price",
    "free-baseline": "the baseline cost nothing",
    "no-task-ids": "some calls name neither a task nor a task's owner, so their cost shows no spread",
    "too-few-units": "too few tasks or owners have a cost of their own",
}


class Harm(Struct, frozen=True):
    """The mean over tasks of the score that the arm lost. With one pass or fail each, the share harmed."""

    rate: float
    interval: Interval


class Reading(Struct, frozen=True, kw_only=True):
    """A gain or a change of gain, under one assumption about the missing scores."""

    estimate: float
    interval: Interval | None
    p: float | None
    harm: Harm | None = None


class IfMissing(Struct, frozen=True, kw_only=True):
    """How far a figure could move, had the missing scores been the least or the greatest possible."""

    scores: int
    errored: int = 0
    """Those of them whose episodes ended in an error that may be the agent's."""
    lowest: Reading
    highest: Reading


class Effect(CellKey, frozen=True, kw_only=True):
    """A cell against its baseline cell, on the tasks that both scored."""

    baseline: CellKey
    tasks: int
    units: int
    """Independent units: tasks, or clusters. One cluster is descriptive only, with no interval or p."""
    baseline_rate: float | None
    arm_rate: float | None
    baseline_passed: int
    """The tasks that could have been harmed."""
    rescued: int
    harmed: int
    gain: float | None
    interval: Interval | None
    p: float | None
    """Two-sided and unadjusted."""
    method: Method
    raised: int = 0
    lowered: int = 0
    """The tasks whose mean score is higher, and lower, than in the baseline."""
    harm: Harm | None = None
    baseline_flip_rate: float | None = None
    """The chance that the baseline passes a task in one trial and fails it in another."""
    worst_case_interval: Interval | None = None
    """Beside a `cr2` interval: one that allows for a rare kind of cluster that was not seen."""
    if_missing: IfMissing | None = None


class Stratum(Effect, frozen=True, kw_only=True):
    """The tasks with one value of an attribute. Descriptive: nothing is adjusted."""

    attribute: str
    value: str | None
    """None: the tasks that lack the attribute."""


class RateAt(Struct, frozen=True):
    value: str | None
    tasks: int
    rate: float


class RatesBy(CellKey, frozen=True, kw_only=True):
    """A cell's rate at each value of an attribute, over the tasks that the cells beside it scored too."""

    attribute: str
    rates: tuple[RateAt, ...]
    mean: float
    """Over the values, each with the same weight."""


class Outlook(Struct, frozen=True, kw_only=True):
    """What an inconclusive comparison could have shown, with 80% power."""

    detectable_gain: float | None
    """None: no gain at all with so few tasks."""
    tasks_needed: int | None
    """In all, to confirm a difference like the one seen. None: none was seen, or a vanishing one."""


class Comparison(Effect, frozen=True, kw_only=True):
    p_adjusted: float | None
    verdict: GainVerdict
    primary: bool = False
    rescued_tasks: tuple[str, ...] = ()
    harmed_tasks: tuple[str, ...] = ()
    only_in_baseline: tuple[str, ...] = ()
    only_in_arm: tuple[str, ...] = ()
    outlook: Outlook | None = None
    caveats: tuple[Finding, ...] = ()
    """What weakens the verdict. The advice of each says what would settle it."""
    cost_ratio: Ratio | None = None
    input_ratio: Ratio | None = None
    output_ratio: Ratio | None = None
    """Each is None when any of its terms is unknown."""
    full_cost_ratio: Ratio | None = None
    """As `cost_ratio`, with building included."""
    cost_ratio_gap: RatioGap | None = None
    extra_cost_per_task_usd: float | None = None
    cost_per_extra_success_usd: float | None = None
    """Only when the gain's interval lies above zero."""
    stop: Stop | None = None
    """If it could stop early. It then has no p, and its figures are of its own blocks."""


class RejudgedGain(CellKey, frozen=True, kw_only=True):
    """A cell against its baseline cell, by the verdicts of one judge that scored both again."""

    baseline: CellKey
    judge: str
    tasks: int
    tasks_left_out: int
    """Those of the comparison that lack a verdict on either side."""
    baseline_rate: float
    arm_rate: float
    gain: float
    interval: Interval | None


class CorrectedGain(CellKey, frozen=True, kw_only=True):
    """A cell's gain as the user would have marked it, estimated from a sample of the tasks."""

    baseline: CellKey
    judge: str | None
    """Whose verdicts were checked. None: the stored scores were."""
    tasks: int
    drawn: int
    marked: int
    """The drawn tasks with both answers marked."""
    judged_gain: float
    gain: float | None
    interval: Interval | None
    gap: Literal["too-few-marks", "answers-changed"] | None
    """Why there is no gain."""
    not_simulated: tuple[str, ...]
    """What these data have that the method was not tried on: `clusters`, `graded` or `trials`."""


class Contrast(Struct, frozen=True, kw_only=True):
    """How an arm's gain changes between two values of a factor, on the tasks that all four cells scored."""

    arm: str
    factor: str
    from_value: str = field(name="from")
    to_value: str = field(name="to")
    factors: dict[str, str]
    """The other factors, which are held fixed."""
    tasks: int
    units: int
    gain_from: float
    gain_to: float
    change: float
    """`arm_change` less `baseline_change`."""
    baseline_change: float
    arm_change: float
    interval: Interval | None
    p: float | None
    if_missing: IfMissing | None = None


class Level(Struct, frozen=True, kw_only=True):
    """The arms at one setting of the baseline's factors."""

    factors: dict[str, str]
    best: tuple[CellKey, ...]
    """Several when they tie."""
    best_gain: float
    below_baseline: tuple[CellKey, ...]
    """By their estimates, whatever their verdicts."""
