"""From an estimate, its interval and its p to a verdict. Reports and a study's claims both decide here."""

from collections.abc import Sequence

from memtoll.analyzer.report.model.gains import Comparison, Contrast, Effect, GainVerdict, Reading
from memtoll.analyzer.stats import ALPHA, StopReason
from memtoll.analyzer.stats.multiple import holm


def as_scored(figure: Effect | Contrast) -> Reading:
    if isinstance(figure, Contrast):
        return Reading(estimate=figure.change, interval=figure.interval, p=figure.p)
    return Reading(estimate=figure.gain or 0.0, interval=figure.interval, p=figure.p, harm=figure.harm)


def extremes(figure: Effect | Contrast) -> tuple[Reading, ...]:
    """The figure at its lowest and highest, if scores are missing. What is said of it must hold at both."""
    return (figure.if_missing.lowest, figure.if_missing.highest) if figure.if_missing else ()


def rivals_of(comparison: Comparison, family: Sequence[Comparison]) -> list[float]:
    """The other p-values of its family, for Holm's adjustment. The primary comparison stands alone.

    One that may stop early has no p, and keeps its part of the level.
    """
    others = (1.0 if c.stop else c.p for c in family if c is not comparison and not c.primary)
    return [] if comparison.primary or comparison.p is None else [p for p in others if p is not None]


def adjusted_p(p: float | None, rivals: Sequence[float]) -> float | None:
    """`rivals` are the other p-values of its family."""
    return None if p is None else holm([p, *rivals])[0]


def shown_sign(reading: Reading, rivals: Sequence[float] = (), *, test_alone: bool = False) -> int:
    """1 or -1 if a difference is shown, else 0.

    The sign-flip test is misled when a few large differences go one way and many small ones the other, so the
    interval must exclude 0 too. Edition 1 of the methods went by the `test_alone`.
    """
    p, interval = adjusted_p(reading.p, rivals), reading.interval
    if p is None or p >= ALPHA or not (test_alone or (interval and interval[0] * interval[1] > 0)):
        return 0
    return (reading.estimate > 0) - (reading.estimate < 0)


def verdict_at(reason: StopReason) -> GainVerdict:
    """That of a comparison which may stop early."""
    return reason if reason == "helps" or reason == "harms" or reason == "equivalent" else "inconclusive"


def verdict(
    readings: Sequence[Reading], rivals: Sequence[float], margin: float | None, *, test_alone: bool = False
) -> GainVerdict:
    """The verdict that holds under every one of `readings`."""
    signs = {shown_sign(reading, rivals, test_alone=test_alone) for reading in readings}
    if signs in ({1}, {-1}):
        return "helps" if 1 in signs else "harms"
    if margin is not None and all(it.interval and max(map(abs, it.interval)) <= margin for it in readings):
        return "equivalent"
    return "inconclusive"
