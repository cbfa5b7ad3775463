"""A report's options."""

import math
from typing import Literal

from msgspec import Struct

from memtoll.analyzer.document.blocks import Section
from memtoll.analyzer.report.stopping.model import StoppingRule
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError

SCORE = "score"
TIER = "tier"
"""The attribute that holds the tiers set by `tier_trials`."""

TASK, OWNER = "task", "owner"
"""As `cluster`: each task is a unit, or each owner is."""
WHOLE_RUN = "*"
"""How far a memory carries over, if it is never emptied. Otherwise that is the name of the attribute at each
of whose values it starts empty."""

METHODS = 2
"""The edition of the methods. A correction that changes a figure or a verdict of a released edition keeps the
old way under `options.methods < N`, so that a bundle is verified by the methods that made it."""

IntervalMethod = Literal["default", "bootstrap"]
Repeats = Literal["orders", "builds"]
"""What was new in each trial of a cell: the order of its tasks, or the build of its memory."""


class SideTable(Struct, frozen=True):
    """Task attributes from a file (see `data/attributes.py`), keyed by task or by another attribute."""

    name: str
    columns: tuple[str, ...]
    rows: tuple[dict[str, str], ...]
    key: str | None = None
    """The column to join on. None: the one that holds task ids, else one named like an attribute."""


class ReportOptions(Struct, frozen=True, kw_only=True):
    """Runs and prices are chosen when the database is opened."""

    baseline: str | None = None
    """None: an arm with a conventional name, or the only arm without memory."""
    arms: tuple[str, ...] = ()
    """Only these arms and the baseline."""
    factors: dict[str, tuple[str, ...]] = {}
    """Only cells that have one of these values, or that lack the factor."""
    metric: str | None = None
    """A column to compare in place of the outcome's score."""
    score_range: tuple[float, float] = (0.0, 1.0)
    """The metric's least and greatest possible values. Rates and gains are fractions of this range."""
    pass_mark: float | None = None
    """The worst value at which a trial passes. None: the best of the range."""
    lower_is_better: bool | None = None
    """None: higher is better, and the audit objects if the score's name says otherwise."""
    by: tuple[str, ...] = ()
    """Task attributes to split each comparison by."""
    side_tables: tuple[SideTable, ...] = ()
    tier_trials: tuple[int, ...] = ()
    """Trials held out of every comparison; the baseline's outcomes in them make the attribute `tier`."""
    cluster: str | None = None
    """The attribute shared by tasks that are not independent. None: the owner, if there are enough."""
    errors_fail: bool = False
    """An episode with an error and no score gets the least score, and is not missing."""
    carries_over: dict[str, str] | None = None
    """For each arm whose memory passes between tasks, how far: see `WHOLE_RUN`."""
    unfinished: tuple[CellKey, ...] | None = None
    """The cells with episodes still to run. For these two, None: as the runs' labels say."""
    stopping: StoppingRule | Literal[False] | None = None
    """The rule by which the runs could stop early. False: they could not. None: as their labels say."""
    interval: IntervalMethod = "default"
    seed: int = 0
    """For the bootstrap."""
    margin: float | None = None
    primary: CellKey | None = None
    """The one comparison that stands unadjusted, outside Holm's family."""
    controls: tuple[str, ...] = ()
    """Arms that nobody could adopt, such as a placebo. They are compared, and never recommended."""
    uses: int | None = None
    """The episodes to spread a memory's building or upfront writing over. None: those that were run."""
    per_task: bool = False
    """Also give each task's cost by purpose."""
    partial: bool = False
    """The runs are unfinished, so a baseline or an attribute that has no data yet is not an error."""
    title: str | None = None
    notes: tuple[str, ...] = ()
    """Sentences shown above the answer, such as that a study is exploratory or left its plan."""
    sections: tuple[Section, ...] = ()
    """Added to every form. Those that depend on the figures can be put in `Report.sections` afterwards."""
    methods: int = METHODS
    """Only `study verify` asks for an earlier edition."""

    @property
    def effective_pass_mark(self) -> float:
        best = self.score_range[0 if self.lower_is_better else 1]
        return best if self.pass_mark is None else self.pass_mark

    @property
    def passing_value(self) -> float:
        """The pass mark for `report_episodes`, whose values are turned so that higher is better."""
        (low, high), mark = self.score_range, self.effective_pass_mark
        if not self.lower_is_better:
            return mark
        return high if mark == low else low + (high - mark)

    def __post_init__(self) -> None:
        low, high = self.score_range
        if not (low < high and math.isfinite(high - low)):
            raise InputError(f"The range {low:g} to {high:g} is not valid. Give LOW,HIGH, as in 0,10.")
        if not low < self.passing_value <= high:
            fitting = f"above {low:g} and at most {high:g}"
            if self.lower_is_better:
                fitting = f"of at least {low:g} and below {high:g}"
            raise InputError(
                f"The pass mark {self.pass_mark:g} does not fit the range. Give one {fitting}, or declare "
                "the range.",
                settings=("pass_mark", "range"),
            )
        if self.margin is not None and not 0 < self.margin < 1:
            raise InputError(f"The margin {self.margin:g} is not a fraction. For 5 points, give 0.05.")
        if self.uses is not None and self.uses < 1:
            raise InputError(f"A memory cannot have {self.uses} uses. Give 1 or more.")
        if self.seed < 0:
            raise InputError(f"The seed {self.seed} is negative. Give 0 or more.")
