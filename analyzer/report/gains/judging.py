"""Each gain by another judge's verdicts, and corrected by the user's own marks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db import answers as stored
from memtoll.analyzer.db.answers import METRIC_PREFIX, Answer
from memtoll.analyzer.report.data.grid import Mask
from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.model.gains import CorrectedGain, RejudgedGain
from memtoll.analyzer.report.options import SCORE
from memtoll.analyzer.stats import Floats
from memtoll.analyzer.stats.correction import corrected_gain
from memtoll.analyzer.stats.repeats import Crossed
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.store.records import Sample

_ByTrial = dict[int, dict[str, bool]]
"""A cell's verdicts, by trial and then by task."""


def load_judge_checks(
    db: DuckDBPyConnection, data: ReportData, pairs: Sequence[CellPair]
) -> tuple[tuple[RejudgedGain, ...], tuple[CorrectedGain, ...]]:
    """Both are about right and wrong answers, so a report on any other metric has neither."""
    metric, judges, samples = data.options.metric or SCORE, stored.judges(db), stored.load_samples(db)
    if not (judges or samples) or not (metric == SCORE or metric.startswith(METRIC_PREFIX)):
        return (), ()
    answers = stored.load_answers(db)
    compared = [answer for answer in answers if answer.trial not in data.options.tier_trials]
    rejudged = (
        gain
        for judge in judges
        for gain in _rejudged(data, pairs, compared, judge, stored.load_verdicts(db, judge))
    )
    return tuple(rejudged), tuple(_corrected(data, pairs, answers, samples, stored.load_verdicts(db, None)))


def _rejudged(
    data: ReportData,
    pairs: Sequence[CellPair],
    answers: Sequence[Answer],
    judge: str,
    verdicts: Mapping[str, bool],
) -> Iterator[RejudgedGain]:
    by_task: defaultdict[tuple[CellKey, str], list[bool]] = defaultdict(list)
    by_trial: defaultdict[CellKey, _ByTrial] = defaultdict(dict)
    for answer in answers:
        if answer.id in verdicts:
            by_task[answer.cell, answer.task].append(verdicts[answer.id])
            by_trial[answer.cell].setdefault(answer.trial or 1, {})[answer.task] = verdicts[answer.id]
    scores = np.array(
        [[fmean(by_task.get((cell, task), [np.nan])) for task in data.grid.tasks] for cell in data.cells]
    )
    for pair in pairs:
        before, after = scores[list(pair)]
        baseline, cell = (data.cells[index] for index in pair)
        among, z = data.seen(pair)
        paired = np.isfinite(before + after) & (True if among is None else among)
        if not paired.any():
            continue
        differences = (after - before)[paired]
        is_binary = bool(np.isin([before[paired], after[paired]], (0, 1)).all())
        crossed = None
        if data.repeated and data.repeated.kind(pair):
            crossed = _over_repeats(data, by_trial[baseline], by_trial[cell], differences, paired)
        yield RejudgedGain(
            arm=cell.arm,
            factors=cell.factors,
            baseline=baseline,
            judge=judge,
            tasks=int(paired.sum()),
            tasks_left_out=int((data.paired(pair) & ~paired).sum()),
            baseline_rate=fmean(before[paired]),
            arm_rate=fmean(after[paired]),
            gain=fmean(differences),
            interval=data.estimate(differences, paired, is_binary, crossed=crossed, z=z).interval,
        )


def _over_repeats(
    data: ReportData, before: _ByTrial, after: _ByTrial, means: Floats, paired: Mask
) -> Crossed | None:
    """As `ReportData.crossed`, for a judge's verdicts."""
    values = np.array(
        [
            [
                after[trial].get(task, np.nan) - before[trial].get(task, np.nan)
                for task in data.grid.tasks[paired]
            ]
            for trial in sorted(before.keys() & after.keys())
        ]
    ).reshape(-1, len(means))
    return Crossed.of(np.where(np.isnan(values), means, values), data.clusters_of(paired))


def marked_differences(sample: Sample, marks: Mapping[str, bool]) -> list[list[int]]:
    """By stratum. A task counts once both of its answers are marked."""
    return [
        [marks[after] - marks[before] for before, after in drawn if before in marks and after in marks]
        for drawn in sample.drawn
    ]


def _corrected(
    data: ReportData,
    pairs: Sequence[CellPair],
    answers: Sequence[Answer],
    samples: Sequence[Sample],
    marks: Mapping[str, bool],
) -> Iterator[CorrectedGain]:
    for pair in pairs:
        baseline, cell = (data.cells[index] for index in pair)
        if not (own := [sample for sample in samples if {sample.baseline, sample.cell} == {baseline, cell}]):
            continue
        candidates = [
            (
                sample.digest
                == stored.digest_of(stored.paired_answers(answers, sample.baseline, sample.cell)),
                marked_differences(sample, marks),
                sample,
            )
            for sample in own
        ]
        is_current, marked, sample = max(candidates, key=lambda it: (it[0], sum(map(len, it[1]))))
        sign = 1 if sample.baseline == baseline else -1
        marked = [[sign * difference for difference in stratum] for stratum in marked]
        found = corrected_gain(sample.sizes, marked) if is_current else None
        untested = {
            "clusters": data.units.name is not None,
            "graded": sample.graded,
            "trials": bool((data.grid.trials[list(pair)] > 1).any()),
        }
        yield CorrectedGain(
            arm=cell.arm,
            factors=cell.factors,
            baseline=baseline,
            judge=sample.judge,
            tasks=sum(sample.sizes),
            drawn=sum(map(len, sample.drawn)),
            marked=sum(map(len, marked)),
            judged_gain=sign * sample.judged_gain,
            gain=found[0] if found else None,
            interval=found[1] if found else None,
            gap=None if found else "too-few-marks" if is_current else "answers-changed",
            not_simulated=tuple(name for name, applies in untested.items() if applies),
        )
