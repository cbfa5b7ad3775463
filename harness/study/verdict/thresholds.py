"""Whether one figure of a report clears a claim's threshold, as scored and with scores missing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from memtoll.analyzer.report.gains.verdicts import adjusted_p, as_scored, extremes, shown_sign
from memtoll.analyzer.report.model.gains import Comparison, Contrast, Effect, Harm, Reading, Stratum
from memtoll.analyzer.report.options import METHODS
from memtoll.analyzer.stats.rates import clopper_pearson
from memtoll.harness.study.verdict.model import Evidence, Status
from memtoll.proxy.common.cell import CellKey

# 9 tasks of 50 must count as a gain of 0.18, however the two were rounded.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Figure:
    evidence: Evidence
    survives: bool = True
    """It clears the threshold with every missing score set against it."""
    errored: int = 0
    """The missing scores whose episodes ended in an error that may be the agent's."""


def status_of(proved: bool, in_direction: bool) -> Status:
    return "NOT_SUPPORTED" if not in_direction else "SUPPORTED" if proved else "DIRECTION_ONLY"


@dataclass(frozen=True)
class Thresholds:
    methods: int = METHODS

    def _sign(self, reading: Reading, rivals: Sequence[float] = ()) -> int:
        return shown_sign(reading, rivals, test_alone=self.methods < 2)

    def signed(self, effect: Effect, sign: int, rivals: Sequence[float] = ()) -> Figure:
        in_direction = sign * (effect.gain or 0.0) > ROUNDING
        if isinstance(effect, Comparison) and effect.stop:  # its rule has allowed for the missing scores
            is_shown = effect.stop.reason == ("helps" if sign > 0 else "harms")
            return _gain(effect, lambda _: is_shown, in_direction)
        return _gain(effect, lambda reading: self._sign(reading, rivals) == sign, in_direction, rivals)

    def gain_of_at_least(
        self, effect: Effect, least: float, rivals: Sequence[float] = (), *, may_tie: bool = False
    ) -> Figure:
        if least == 0 and not may_tie:
            return self.signed(effect, 1, rivals)

        def proves(reading: Reading) -> bool:
            bounded = reading.interval is not None and reading.interval[0] >= least
            # The interval can exclude 0 where the exact test does not reject, and both must.
            return bounded and (least < 0 or self._sign(reading, rivals) == 1)

        return _gain(effect, proves, (effect.gain or 0.0) >= least - ROUNDING, rivals if least >= 0 else ())

    def shrinking(self, contrast: Contrast, sign: int) -> Figure:
        """`sign` is -1 if the claim runs from the contrast's end to its start."""
        bounds = [sign * bound for bound in contrast.interval or ()]
        evidence = Evidence(
            measure="change",
            cell=CellKey(contrast.arm, contrast.factors),
            tasks=contrast.tasks,
            estimate=sign * contrast.change,
            interval=(min(bounds), max(bounds)) if bounds else None,
            p=contrast.p,
            status=status_of(self._sign(as_scored(contrast)) == -sign, sign * contrast.change < -ROUNDING),
        )
        return Figure(
            evidence, all(self._sign(reading) == -sign for reading in extremes(contrast)), _errored(contrast)
        )

    def harm_under(self, effect: Effect, rate: float) -> Figure:
        """The harm is the score lost, or the share of tasks that stopped passing if that is larger."""
        # Tasks of one cluster may be harmed together, so the bound counts clusters.
        bounds = clopper_pearson(math.ceil(effect.harmed * effect.units / effect.tasks), effect.units)
        harm = stopped_passing = Harm(effect.harmed / effect.tasks, bounds)
        if self.methods >= 2 and effect.harm and effect.harm.rate >= harm.rate - ROUNDING:
            harm = effect.harm
        evidence = Evidence(
            measure="harm",
            cell=effect.key,
            group=_group(effect),
            tasks=effect.tasks,
            estimate=harm.rate,
            interval=harm.interval,
            in_part=harm is not stopped_passing and effect.lowered != effect.harmed,
            status=status_of(harm.interval[1] < rate, harm.rate < rate - ROUNDING),
        )
        return Figure(
            evidence, all(it.harm and it.harm.interval[1] < rate for it in extremes(effect)), _errored(effect)
        )


def _errored(figure: Effect | Contrast) -> int:
    return figure.if_missing.errored if figure.if_missing else 0


def _group(effect: Effect) -> str | None:
    return effect.value if isinstance(effect, Stratum) else None


def _gain(
    effect: Effect, proves: Callable[[Reading], bool], in_direction: bool, rivals: Sequence[float] = ()
) -> Figure:
    evidence = Evidence(
        measure="gain",
        cell=effect.key,
        group=_group(effect),
        tasks=effect.tasks,
        estimate=effect.gain or 0.0,
        interval=effect.interval,
        p=adjusted_p(effect.p, rivals),
        status=status_of(proves(as_scored(effect)), in_direction),
    )
    return Figure(evidence, all(map(proves, extremes(effect))), _errored(effect))
