"""A comparison's gain in each order or build, and what keeps those from giving a verdict."""

from collections.abc import Iterator, Sequence

import numpy as np

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.document.numbers import counted
from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.gains.effects import gain_of
from memtoll.analyzer.report.gains.verdicts import rivals_of
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.analyzer.report.repeats.model import RepeatedGain
from memtoll.analyzer.stats import ALPHA
from memtoll.analyzer.stats.repeats import FEWEST_REPEATS

TOO_FEW = {"orders": "few-orders", "builds": "few-builds"}
"""The codes of the findings that there are too few for a verdict."""


def repeat_caveats(data: ReportData, pair: CellPair) -> Iterator[Finding]:
    """Each of these leaves the comparison with no verdict."""
    repeated, arm = data.repeated, data.cells[pair[1]]
    if not (repeated and (kind := repeated.kind(pair))):
        return
    if (count := len(repeated.shared_trials(pair))) < FEWEST_REPEATS:
        runs = counted(count, kind.removesuffix("s"))
        yield Finding(
            TOO_FEW[kind],
            "serious",
            f"{arm.label} has {runs} to compare, and one can be lucky for all its tasks.",
            advice=f"A verdict needs {FEWEST_REPEATS} or more. Finish the study, or raise `{kind}` in its "
            "plan: those that were run are kept.",
            cells=(arm,),
        )
    # A baseline with nothing to carry over may take its tasks in any order.
    for cell in (cell for cell in pair if cell == pair[1] or cell in data.carrying):
        if repeated.ignored_order(cell):
            yield Finding(
                "order-ignored",
                "serious",
                f"The calls of {data.cells[cell].label} show that it did not take its tasks in the orders "
                "that it was given.",
                advice="Have the runner take them one at a time, as listed; or run it once for each, with "
                "{task} in its command and its memory in {scratch}.",
                cells=(arm,),
            )


def repeated_gains(
    data: ReportData, pairs: Sequence[CellPair], comparisons: Sequence[Comparison]
) -> Iterator[RepeatedGain]:
    for pair, c in zip(pairs, comparisons, strict=True):
        if not (data.repeated and (kind := data.repeated.kind(pair))):
            continue
        gain = gain_of(data, pair)
        rows = data.repeated.differences(gain.weights, slice(None))
        crossed, needed = data.crossed(gain.weights, gain.scored(gain.paired), gain.paired), None
        if c.verdict == "inconclusive" and crossed and c.gain:
            needed = crossed.repeats_needed(abs(c.gain), ALPHA / (len(rivals_of(c, comparisons)) + 1))
        gains = tuple(round(float(np.nanmean(row)), 12) for row in rows)
        yield RepeatedGain(c.arm, c.factors, baseline=c.baseline, kind=kind, gains=gains, needed=needed)
