"""What an ablation adds to the report of its comparison, as the records of its JSON."""

from typing import Literal

from msgspec import Struct

from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.saved import EntryEffect
from memtoll.analyzer.stats import Interval
from memtoll.harness.ablate.safety import Skip


class RateDifference(Struct, frozen=True, kw_only=True):
    """A paired difference between two rates."""

    tasks: int
    rate: float
    reference_rate: float
    interval: Interval | None
    p: float | None


class Ablation(Struct, frozen=True, kw_only=True):
    source: str
    scoring: Literal["expected", "judge"] | None
    tasks: int
    skipped: dict[Skip, int]
    finished: bool
    calls: int
    cost_usd: float | None
    """Of every answer that it used, the tests of entries among them, whenever it was paid for."""
    answer_changes: dict[str, RateDifference]
    """With no scoring, for each ablated arm: how often it differs from the recorded answer, against how
    often the unchanged request does."""
    against_placebo: RateDifference | None


class AblationReport(Report, frozen=True, kw_only=True):
    ablation: Ablation
    entries: tuple[EntryEffect, ...] = ()
