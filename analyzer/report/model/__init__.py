"""A report and its parts. Its JSON form is these records, encoded directly.

Invariants:
- Rates, scores and gains are fractions of the metric's range. An interval is (low, high), at 95%.
- None is unknown, never zero. No figure is NaN or infinite.
- Nothing here depends on the clock, a path, a run's name or the order of recording.
"""

from typing import Literal

from msgspec import Struct

from memtoll.analyzer.audit.finding import Finding, NotRun
from memtoll.analyzer.document.blocks import Section
from memtoll.analyzer.report.model.cells import (
    ArmTotals,
    Cell,
    TaskCost,
)
from memtoll.analyzer.report.model.costs import BuildCost, ModelPrice, Spending
from memtoll.analyzer.report.model.gains import (
    Comparison,
    Contrast,
    CorrectedGain,
    Level,
    RatesBy,
    RejudgedGain,
    Stratum,
)
from memtoll.analyzer.report.options import IntervalMethod
from memtoll.analyzer.report.repeats.model import Learning, RepeatedGain
from memtoll.analyzer.report.stopping.model import Stopping
from memtoll.analyzer.report.toll.model import LibraryVersion, Writing
from memtoll.proxy.common.cell import CellKey

VERSION = 1

BaselineChoice = Literal["given", "name", "no-memory"]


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

    @property
    def measure_name(self) -> str:
        return f"{'reversed ' if self.lower_is_better else ''}{self.metric}"


class Recommendation(CellKey, frozen=True, kw_only=True):
    """The cell to adopt."""

    reason: str
    """In words: how sure, what it adds in dollars, why not another arm, and the main weakness."""


class Report(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    recommendation: Recommendation | None = None
    answer: str = ""
    """The paragraph that opens every form: the recommendation, or why there is none."""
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
