"""The placebo suite. `python -m tests.analyzer.placebo.suite` prints the table in docs/statistics.md.

Studies go onto a tape, and through the sync, the report, its audit and a study's claim as a user's would. For
speed, one report holds many as the values of a factor; each is still its own family for Holm's adjustment.
"""

import json
import tempfile
import zlib
from collections import Counter
from itertools import groupby
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report import build
from memtoll.analyzer.report.gains.comparisons import compare
from memtoll.analyzer.report.options import ReportOptions
from memtoll.harness.study.plan.schema import Gain, Plan
from memtoll.harness.study.verdict.claims import StudyResults, judge
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome, RunStart, Scoring
from memtoll.proxy.store.runs import read_runs
from memtoll.proxy.store.writer import Tape
from tests.analyzer.placebo.designs import AGAIN, CRASH, DESIGNS, OUTAGE, order_of

TRUE_GAIN = 0.2
_ERRORS = {CRASH: "out of context", OUTAGE: "Error code: 429"}
_BATCHES, _PLACEBOS, _GAINS = 4, 125, 25


def _outcomes(design, scores):
    name, size = design.group or (None, 1)
    for (task, trial), score in np.ndenumerate(scores):
        if not np.isnan(score):
            group = f"g{task // size}"
            yield Outcome(
                task=f"t{task}",
                trial=trial + 1,
                score=None if score == CRASH else max(float(score), 0.0),
                error=_ERRORS.get(score),
                owner=group if name == "owner" else None,
                attributes={} if name in (None, "owner", "question") else {name: group},
                detail={"asked": {name: group}} if name == "question" else {},
            )


def _runs(design):
    number = DESIGNS.index(design)
    return f"design-{number}", f"design-{number}-again"


def _record_repeats(store, design, studies, prefix):
    """A run for each trial, labelled as a study's would be."""
    count, trials = next(iter(studies.values()))["mem"].shape
    for trial in range(trials):
        labels = design.labels | {"repeats": design.repeats}
        if design.repeats == "orders":
            tasks = [f"t{task}" for task in order_of(trial, count)]
            labels |= {"tasks": json.dumps(tasks), "sequences": json.dumps([0] * count)}
        with Tape(store, RunStart(run=(run := f"{prefix}-trial-{trial}"), labels=labels)) as tape:
            tape.begin()
            for name, arms in studies.items():
                for arm, scores in arms.items():
                    own = np.where(np.arange(scores.shape[1]) == trial, scores, np.nan)
                    outcomes = tuple(_outcomes(design, own))
                    tape.append(Scoring(run=run, outcomes=outcomes, arm=arm, factors={"study": name}))


def record(store, design, placebos, gains, seed=0):
    rng = np.random.default_rng([seed, zlib.crc32(design.name.encode())])
    names = [*(f"placebo-{n}" for n in range(placebos)), *(f"gain-{n}" for n in range(gains))]
    studies = {name: design.draw(rng, TRUE_GAIN if name.startswith("gain") else 0.0) for name in names}
    if design.repeats:
        _record_repeats(store, design, studies, _runs(design)[0])
        return
    for run, is_later in zip(_runs(design), (False, True), strict=True):
        with Tape(store, RunStart(run=run, labels=design.labels)) as tape:
            tape.begin()
            for name, arms in studies.items():
                for arm in (arm for arm in arms if (arm == AGAIN) == is_later):
                    outcomes = tuple(_outcomes(design, arms[arm]))
                    cell = {"arm": "mem" if is_later else arm, "factors": {"study": name}}
                    tape.append(Scoring(run=run, outcomes=outcomes, **cell))


def _compare_study_by_study(data, pairs):
    found = {}
    for _, family in groupby(sorted(pairs), key=lambda pair: pair[0]):
        family = list(family)
        found.update(zip(family, compare(data, family), strict=True))
    return tuple(found[pair] for pair in pairs)


def tally(store, design, **options):
    """Counts of false results, `unflagged` or `flagged`, and of true gains that were `found`."""
    runs = [run for run in read_runs(store) if run.partition("-trial-")[0] in _runs(design)]
    with (
        connect(store, runs) as db,
        patch.object(build, "compare", _compare_study_by_study),
        patch.object(build, "contrast_gains", lambda data, pairs: ()),
    ):
        report = build.build_report(db, ReportOptions(**design.options, **options))
    results = {}
    for c in report.comparisons:
        study = c.factors["study"]
        if study.startswith("gain"):
            if (c.arm, c.verdict) == ("mem", "helps"):
                results[study] = "found"
            continue
        plan = Plan(name=study, baseline="none", factors={"study": (study,)})
        own = replace(report, comparisons=tuple(it for it in report.comparisons if it.factors == c.factors))
        claim = judge(Gain(arm=c.arm), StudyResults(plan, (), own, ()))
        supported = c.arm == "mem" and claim.status == "SUPPORTED"
        if (c.verdict == "helps" and not c.caveats) or (supported and not claim.remark):
            results[study] = "unflagged"
        elif c.verdict == "helps" or supported:
            results.setdefault(study, "flagged")
    return Counter(results.values())


def main():
    print("| Design | False, unflagged | False, flagged | Power |\n|---|--:|--:|--:|")
    for design in DESIGNS:
        counts = Counter()
        for seed in range(1, _BATCHES + 1):
            with tempfile.TemporaryDirectory() as folder:
                record(store := Store.at(folder), design, _PLACEBOS, _GAINS, seed)
                counts += tally(store, design)
        unflagged, flagged = (counts[kind] / (_BATCHES * _PLACEBOS) for kind in ("unflagged", "flagged"))
        power = counts["found"] / (_BATCHES * _GAINS)
        print(f"| {design.name} | {unflagged:.1%} | {flagged:.1%} | {power:.0%} |", flush=True)


if __name__ == "__main__":
    main()
