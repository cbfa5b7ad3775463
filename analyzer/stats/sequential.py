"""The group-sequential sign-flip test, which lets a comparison stop at one of a few planned looks.

Invariants:
- A decision at a look uses that look's blocks alone, so later data never change it.
- By a share t of the units, the chance of a false verdict is at most alpha * t². With one look this is the
  ordinary sign-flip test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from memtoll.analyzer.stats import ALPHA, Floats, Integers, Interval, StopReason, binomial
from memtoll.analyzer.stats.paired import by_unit, paired_gain

USUAL_LOOKS, MOST_LOOKS = 10, 50
LEAST_PROSPECT = 0.05
"""A comparison stops once its chance of a verdict by the last look is below this."""

_STEPS = 1200
"""Differences are rounded to this many steps of the range. Their signs stay, so the test is still exact."""
_TIE = 1e-10
_NEGLIGIBLE = 1e-20
_GRID = 801
_STUDIES, _FEWEST_STUDIES, _MOST_DRAWS = 1000, 50, 4_000_000
"""A simulation takes about a second, and its shares are then good to about three points."""


def look_sizes(units: int, looks: int) -> tuple[int, ...]:
    """How many units each look has seen. There are never more looks than units."""
    return tuple(sorted({-(-look * units // looks) for look in range(1, looks + 1)}))


@dataclass(frozen=True)
class Design:
    units: tuple[int, ...]
    """At each look: see `look_sizes`."""
    tasks: int
    """At the last look."""
    alpha: float = ALPHA
    margin: float | None = None
    large: bool = False
    """The units are large clusters."""

    def share(self, look: int) -> float:
        return self.units[look - 1] / self.units[-1]

    def z(self, look: int) -> float:
        """What stands for 1.96 in an interval at that look, so that those of all looks hold together."""
        return _normal_boundaries(self.units, self.alpha)[max(look, 1) - 1]


@lru_cache(maxsize=256)
def _normal_boundaries(units: tuple[int, ...], alpha: float) -> tuple[float, ...]:
    """The boundaries of a normal random walk, by Armitage, McPherson and Rowe's (1969) recursion."""
    places, masses, before, found = np.zeros(1), np.ones(1), 0.0, []
    for share in (count / units[-1] for count in units):
        step, spend = math.sqrt(share - before), alpha * (share**2 - before**2)
        low, high = 0.0, 10.0
        for _ in range(45):
            edge = (low + high) / 2
            low, high = (edge, high) if 2 * masses @ ndtr((places - edge) / step) > spend else (low, edge)
        found.append(high / math.sqrt(share))
        edges = np.linspace(-high, high, _GRID + 1)
        masses = np.diff(ndtr((edges[:, None] - places) / step) @ masses)
        places, before = (edges[1:] + edges[:-1]) / 2, share
    return tuple(found)


class Boundary:
    """The running sum of the differences, and its exact cutoff at each look in turn."""

    def __init__(self, alpha: float = ALPHA) -> None:
        self._alpha = alpha
        self.used = 0.0
        """The chance that random signs would have crossed by now."""
        self._sum, self._cutoff, self._step = 0, 1, 0
        self._chances: Floats = np.ones(1)
        """Of each sum over the paths that have not crossed, in units of `_step`, with 0 in the middle."""

    @property
    def sum(self) -> float:
        return self._sum / _STEPS

    @property
    def cutoff(self) -> float:
        return self._cutoff * (self._step or _STEPS) / _STEPS

    @property
    def sign(self) -> int:
        """1 or -1 if the sum has reached the cutoff, else 0."""
        return int(np.sign(self._sum)) if abs(self._sum) >= self._cutoff * self._step else 0

    def look(self, differences: Floats, share: float) -> None:
        """Add the new units' differences. `share` of all the units have then been seen."""
        differences = differences[np.abs(differences) > _TIE]
        sizes = np.maximum(np.rint(np.abs(differences) * _STEPS), 1).astype(np.int64)
        self._sum += int(sizes @ np.sign(differences))
        self._refine(math.gcd(self._step, int(np.gcd.reduce(sizes))))
        for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
            self._flip(int(size) // self._step, int(count))
        middle = len(self._chances) // 2
        tails = np.append(2 * np.cumsum(self._chances[:middle])[::-1], 0.0)  # from a distance of 1 outwards
        self._cutoff = 1 + int(np.argmax(tails <= max(self._alpha * share**2 - self.used, 0)))
        self.used += float(tails[self._cutoff - 1])
        self._chances = self._chances[middle - self._cutoff + 1 : middle + self._cutoff]

    def _refine(self, step: int) -> None:
        if self._step and step < self._step:
            finer = np.zeros((len(self._chances) - 1) * (self._step // step) + 1)
            finer[:: self._step // step] = self._chances
            self._chances = finer
        self._step = step

    def _flip(self, size: int, count: int) -> None:
        """Add `count` differences of one size, each with a random sign."""
        old, grown = self._chances, np.zeros(len(self._chances) + 2 * size * count)
        chances = binomial.probabilities(np.arange(count + 1), count, 0.5)
        for positive in np.flatnonzero(chances > _NEGLIGIBLE).tolist():
            grown[2 * size * positive : 2 * size * positive + len(old)] += chances[positive] * old
        cut = int(np.argmax(grown > _NEGLIGIBLE))
        self._chances = grown[cut : len(grown) - cut]


@dataclass(frozen=True)
class BlockedSample:
    """Each task's difference, and its block, counted from 1. A cluster lies within one block."""

    differences: Floats
    blocks: Integers
    binary: NDArray[np.bool_]
    """Whether the difference is one pass or failure less another."""
    clusters: Integers | None = None

    def sums(self, first: int, last: int) -> Floats:
        """Those of the units in these blocks."""
        chosen = (first <= self.blocks) & (self.blocks <= last)
        return by_unit(self.differences[chosen], None if self.clusters is None else self.clusters[chosen])[0]

    def is_sign_test(self, look: int) -> bool:
        seen = self.blocks <= look
        return bool(self.binary[seen].all()) and len(self.sums(1, look)) == seen.sum()

    def interval(self, design: Design, look: int) -> Interval | None:
        seen = self.blocks <= look
        return paired_gain(
            self.differences[seen],
            None if self.clusters is None else self.clusters[seen],
            binary=bool(self.binary[seen].all()),
            large=design.large,
            z=design.z(look),
        ).interval


@dataclass(frozen=True)
class Decision:
    look: int = 0
    reason: StopReason = "undecided"
    sum: float = 0.0
    cutoff: float | None = None


def decide(
    design: Design, whole: int, scored: BlockedSample, extremes: Sequence[BlockedSample] = ()
) -> Decision:
    """Apply the rule at each look up to the last `whole` block, and give the first that stops, else the last.

    `extremes` have the missing scores at their worst. A verdict must hold in those too.
    """
    samples = [scored, *extremes]
    boundaries = [Boundary(design.alpha) for _ in samples]
    decision = Decision()
    for look in range(1, whole + 1):
        signs = set()
        for sample, boundary in zip(samples, boundaries, strict=True):
            boundary.look(sample.sums(look, look), design.share(look))
            signs.add(boundary.sign if boundary.sign and _agrees(design, look, sample, boundary.sign) else 0)
        decision = Decision(
            look, _reason(design, look, signs, samples), boundaries[0].sum, boundaries[0].cutoff
        )
        if decision.reason != "undecided":
            break
    return decision


def _agrees(design: Design, look: int, sample: BlockedSample, sign: int) -> bool:
    """Differences of unequal sizes can mislead the test, so their interval must exclude 0 too."""
    if sample.is_sign_test(look):
        return True
    interval = sample.interval(design, look)
    return interval is not None and all(sign * end > 0 for end in interval)


def _reason(design: Design, look: int, signs: set[int], samples: Sequence[BlockedSample]) -> StopReason:
    if signs in ({1}, {-1}):
        return "helps" if 1 in signs else "harms"
    if (margin := design.margin) is not None:
        intervals = (sample.interval(design, look) for sample in samples)
        if all(interval and max(map(abs, interval)) <= margin for interval in intervals):
            return "equivalent"
    if look == len(design.units):
        return "last-look"
    return "futile" if _is_futile(design, look, samples[0]) else "undecided"


def _is_futile(design: Design, look: int, sample: BlockedSample) -> bool:
    """Whether neither a difference nor, with a margin, equivalence is likely to be shown by the last look."""
    sums, seen = sample.sums(1, look), int((sample.blocks <= look).sum())
    if not seen:
        return False
    squares, share, last = (
        math.fsum(np.square(sums).tolist()),
        design.share(look),
        design.z(len(design.units)),
    )
    z = math.fsum(sums.tolist()) / math.sqrt(squares) if squares > _TIE**2 else 0.0
    prospect = sum(ndtr((side - last * math.sqrt(share)) / math.sqrt(1 - share)) for side in (z, -z))
    too_wide = (
        design.margin is None or last * math.sqrt((squares + 1) / (seen * design.tasks)) > design.margin
    )
    return bool(prospect < LEAST_PROSPECT and too_wide)


def decide_on_passes(design: Design, differences: Floats) -> Decision:
    """`decide` for one trial of every task, in the order given."""
    blocks = np.searchsorted(design.units, np.arange(len(differences)), side="right") + 1
    return decide(
        design, len(design.units), BlockedSample(differences, blocks, np.ones(len(blocks), np.bool_))
    )


def simulate(design: Design, gain: float, harm: float, studies: int | None = None) -> tuple[float, Floats]:
    """The share of seeded studies that show a difference, and the share of its tasks that each one ran."""
    studies = studies or min(max(_MOST_DRAWS // design.tasks, _FEWEST_STUDIES), _STUDIES)
    generator, chances = np.random.default_rng(0), [gain + harm, harm, max(1 - gain - 2 * harm, 0)]
    decisions = [
        decide_on_passes(design, generator.choice([1.0, -1.0, 0.0], design.tasks, p=chances))
        for _ in range(studies)
    ]
    wanted = ("helps",) if gain else ("helps", "harms")
    shown = sum(decision.reason in wanted for decision in decisions) / studies
    return shown, np.array([design.share(decision.look) for decision in decisions])
