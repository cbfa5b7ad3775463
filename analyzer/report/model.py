"""A report and its parts. Its JSON form is these records, encoded directly.

Invariants:
- Rates, scores and gains are fractions of the metric's range. An interval is (low, high), at 95%.
- None is unknown, never zero. No figure is NaN or infinite.
- Nothing here depends on the clock, a path, a run's name or the order of recording.
"""

from typing import Literal

from msgspec import Struct, field

from memtoll.analyzer.audit.finding import Finding, NotRun
from memtoll.analyzer.document.blocks import Section
from memtoll.analyzer.report.options import IntervalMethod
from memtoll.analyzer.report.repeats.model import Learning, RepeatedGain
from memtoll.analyzer.report.stopping.model import Stop, Stopping
from memtoll.analyzer.report.toll.model import LibraryVersion, MemoryTime, Toll, Writing
from memtoll.analyzer.stats import Interval, Method, Ratio
from memtoll.proxy.common.cell import CellKey

VERSION = 1

BaselineChoice = Literal["given", "name", "no-memory"]
GainVerdict = Literal["helps", "harms", "equivalent", "inconclusive"]
RatioGap = Literal[
    "no-paired-tasks", "no-calls", "no-usage", "no-price", "free-baseline", "no-task-ids", "too-few-units"
]
"""Why there is no cost ratio; or, for the last two, why it has no interval."""


class TaskResult(Struct, frozen=True, gc=False):
    """One task in one cell. Tokens and dollars are means per episode."""

    task: str
    trials: int
    """Scored trials."""
    score: float | None
    """The mean over them. None: the task is missing."""
    passed: bool | None
    errors: int
    input_tokens: float | None
    output_tokens: float | None
    cost_usd: float | None


class PurposeCost(Struct, frozen=True, kw_only=True):
    purpose: str
    is_memory: bool
    calls: int | None
    """None when the figures are a runner's own columns."""
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    latency_s: float | None
    unknown_usage: int = 0
    unknown_cost: int = 0
    """Calls (or a runner's episodes) left out of the tokens, and out of the dollars."""


class TaskCost(CellKey, frozen=True, kw_only=True):
    """One task's totals over its trials."""

    task: str
    purposes: tuple[PurposeCost, ...]


class Shares(Struct, frozen=True, kw_only=True):
    """Memory's part of an arm's totals. None when either term is unknown."""

    input: float | None = None
    """Memory calls' input tokens over all input tokens."""
    output: float | None = None
    """Memory calls' output tokens over all output tokens."""
    cost: float | None = None
    """Memory calls' dollars over all dollars."""
    injected: float | None = None
    """Injected memory tokens over all input tokens."""


class Prompt(Struct, frozen=True, kw_only=True):
    """The input tokens of task calls, by part."""

    instruction_tokens: int
    tool_definition_tokens: int
    history_tokens: int
    tool_result_tokens: int
    injected_tokens: int | None
    """None when no rule says how to find injected memory."""
    counter: str
    """`tiktoken`, or `rough` without its vocabulary."""
    hidden_tokens: int | None = None
    """Context that the provider keeps, and that requests do not show."""


class CostPlaces(Struct, frozen=True, kw_only=True):
    """A cell's dollars by where they were spent. These add up to its cost."""

    scored_usd: float
    missing_usd: float
    """In episodes that lack a score which their task has elsewhere. They are in no cost per task."""
    unscored_usd: float
    no_task_usd: float
    """These two are shared out over the other tasks."""


class Totals(Struct, frozen=True, kw_only=True):
    calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    """Both include memory's."""
    memory_input_tokens: int | None = None
    memory_output_tokens: int | None = None
    """Memory's own calls."""
    injected_tokens: int | None = None
    """Memory's text inside task prompts."""
    cost_usd: float | None = None
    memory_cost_usd: float | None = None
    unknown_usage: int = 0
    unknown_cost: int = 0
    """Above zero, the tokens (or the dollars) are lower bounds."""
    memory_share: Shares = Shares()


class ArmTotals(Totals, frozen=True):
    """An arm's cells pooled."""

    arm: str
    cells: int
    cost_ratio: Ratio | None = None
    input_ratio: Ratio | None = None
    output_ratio: Ratio | None = None
    """To the baseline, over all of the arm's comparisons."""


class _CellTotals(Totals, frozen=True):
    """Fields that are not keyword-only come first, so a cell's JSON opens with its name."""

    arm: str
    factors: dict[str, str]


class Cell(_CellTotals, frozen=True, kw_only=True):
    tasks: int
    """Tasks with a score."""
    trials: int
    """The most scored trials of any task."""
    min_trials: int
    episodes: int
    """Scored episodes."""
    passed: int
    """Tasks that passed at least half of their trials."""
    success_rate: float | None
    interval: Interval | None
    pass_hat_k: dict[str, float]
    """For each k, the chance that k trials all pass, over the tasks that have k trials."""
    errored_episodes: int
    missing_episodes: int
    """Episodes with no score, less those of unscored tasks that have no outcome at all."""
    unscored_tasks: int = 0
    """Tasks that no arm scored, such as conversations that only teach the memory."""
    costed_episodes: int = 0
    """The episodes that the totals cover, scored or not, with any held-out trials."""
    cost_source: Literal["calls", "runner"] | None = None
    cost_per_task_usd: float | None = None
    """Per episode, that is for one trial of one task."""
    cost_per_success_usd: float | None = None
    latency_s: float | None = None
    cache_hit_rate: float | None = None
    """Of task calls: input tokens read from the provider's cache over all their input tokens."""
    cost_places: CostPlaces | None = None
    toll: Toll | None = None
    memory_time: MemoryTime | None = None
    purposes: tuple[PurposeCost, ...] = ()
    prompt: Prompt | None = None
    on_frontier: bool | None = None
    """No other cell is at least as good on both success and cost per task, and better on one."""
    task_results: tuple[TaskResult, ...] = ()

    @property
    def key(self) -> CellKey:
        return CellKey(self.arm, self.factors)

    @property
    def label(self) -> str:
        return self.key.label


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


class OwnerBuildCost(Struct, frozen=True, kw_only=True):
    owner: str
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cost_is_partial: bool


class BuildCost(CellKey, frozen=True, kw_only=True):
    """What it cost to build a cell's memory, which is outside the cell's own totals."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cost_is_partial: bool
    uses: int
    cost_per_use_usd: float | None
    break_even_uses: int | None
    """The uses after which the arm has cost less than the baseline. None: it saves nothing per task."""
    owners: tuple[OwnerBuildCost, ...] = ()
    builds: int = 1
    """How many times it was built. The totals are of them all; the break-even is of one."""


class ModelPrice(Struct, frozen=True, kw_only=True):
    """USD per million tokens. The rates are None for a model with no price."""

    model: str | None
    for_runner: bool
    """The price of a runner's own token columns, which name no model."""
    price: str | None
    source: str | None
    from_tokens: int | None
    """Where a price has tiers, the least input to which this one applies."""
    input: float | None
    output: float | None
    cache_read: float | None
    cache_write: float | None
    per_call_usd: float | None
    is_service: bool = False
    """`model` names a memory service."""


class Spending(Struct, frozen=True, kw_only=True):
    """What went upstream, as `spent`: the arms and every other part, less the coupled copies."""

    arms_calls: int = 0
    arms_usd: float | None = None
    """From recorded calls alone. Dollars are None where there are no calls, or none has a price."""
    build_calls: int = 0
    build_usd: float | None = None
    """A memory that several cells use is counted once."""
    judge_calls: int = 0
    judge_usd: float | None = None
    abandoned_calls: int = 0
    abandoned_usd: float | None = None
    unplanned_calls: int = 0
    unplanned_usd: float | None = None
    """Of scored tasks that a study's plan no longer has."""
    coupled_calls: int = 0
    coupled_usd: float | None = None
    """In the arms' cost, but never sent."""
    replayed_calls: int = 0
    spent_calls: int = 0
    spent_usd: float | None = None
    unknown_cost: int = 0
    billed_calls: int = 0
    billed_usd: float | None = None
    """The gateway's own figure, for the calls that carried one."""
    unused_memory_calls: int = 0
    unused_memory_usd: float | None = None
    """Memory's own calls in arms whose memory the proxy removed."""
    entry_test_calls: int = 0
    entry_test_usd: float | None = None
    """Of an ablation, as are the next two parts. Each has its own judging in it."""
    placebo_calls: int = 0
    placebo_usd: float | None = None
    """Where the placebo is no arm of the report."""
    cut_off_calls: int = 0
    cut_off_usd: float | None = None
    """Answers in tasks whose other requests a stop left unsent."""


class ReportSettings(Struct, frozen=True, kw_only=True):
    """The options that shaped the figures."""

    metric: str
    score_range: tuple[float, float]
    pass_mark: float
    graded: bool
    """Some score is neither the bottom nor the top of the range."""
    interval: IntervalMethod
    seed: int
    margin: float | None
    cluster: str | None
    """What the tasks of one unit share, by choice or by default. None: each task is a unit."""
    tier_trials: tuple[int, ...]
    large_clusters: bool = False
    errors_fail: bool = False
    lower_is_better: bool = False
    """Then each rate and gain is of the distance from the top of the range, so that more is still better."""


class Report(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    title: str | None = None
    stand_in: bool = False
    """Some answers came from a stand-in, not from a language model."""
    notes: tuple[str, ...] = ()
    baseline: str | None
    baseline_choice: BaselineChoice | None
    head_to_head: bool = False
    """The baseline is not known to lack memory, so `helps` and `harms` read as better and worse."""
    settings: ReportSettings
    cells: tuple[Cell, ...]
    """The baseline's first, then by arm and factor value."""
    comparisons: tuple[Comparison, ...] = ()
    uncompared: tuple[CellKey, ...] = ()
    """Cells that have no baseline cell at the same factor values."""
    stopping: Stopping | None = None
    rejudged: tuple[RejudgedGain, ...] = ()
    corrected: tuple[CorrectedGain, ...] = ()
    repeats: tuple[RepeatedGain, ...] = ()
    learning: tuple[Learning, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    levels: tuple[Level, ...] = ()
    strata: tuple[Stratum, ...] = ()
    rates_by: tuple[RatesBy, ...] = ()
    arms: tuple[ArmTotals, ...] = ()
    libraries: tuple[LibraryVersion, ...] = ()
    writing: tuple[Writing, ...] = ()
    builds: tuple[BuildCost, ...] = ()
    task_costs: tuple[TaskCost, ...] = ()
    prices: tuple[ModelPrice, ...] = ()
    spending: Spending = Spending()
    findings: tuple[Finding, ...] = ()
    checks_not_run: tuple[NotRun, ...] = ()
    checks_passed: tuple[str, ...] = ()
    sections: tuple[Section, ...] = ()
    """Added by a study."""
