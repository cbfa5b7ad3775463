"""A cell's success and cost, and an arm's totals."""

from typing import Literal

from msgspec import Struct

from memtoll.analyzer.report.toll.model import MemoryTime, Toll
from memtoll.analyzer.stats import Interval, Ratio
from memtoll.proxy.common.cell import CellKey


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
