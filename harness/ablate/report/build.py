"""An ablation's report: the ordinary one, of a scratch store that holds only this ablation's calls.

The recording itself also holds earlier ablations of the same run, with other samples and other scoring.
"""

import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomli_w
from duckdb import DuckDBPyConnection
from msgspec.structs import asdict, replace

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.model.costs import Spending
from memtoll.analyzer.report.options import OWNER, ReportOptions
from memtoll.analyzer.report.saved import SavedReport, as_raw, save_report, saved_reports
from memtoll.analyzer.report.stopping.decisions import load_stops
from memtoll.analyzer.stats.paired import paired_gain
from memtoll.harness.ablate.asking import BASELINE, MEMORY, PLACEBO, Ask, in_words, reply_of
from memtoll.harness.ablate.plan import AblationPlan
from memtoll.harness.ablate.report import wording
from memtoll.harness.ablate.report.model import Ablation, AblationReport, RateDifference
from memtoll.harness.ablate.report.spending import CUT_OFF, whole_spending
from memtoll.harness.ablate.run import Results, entry_effects
from memtoll.harness.ablate.scoring import ByExpected, Scores
from memtoll.harness.ablate.sender import RUN, Sender
from memtoll.harness.ablate.source import Recorded
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.rules.purposes import TASK
from memtoll.proxy.store import Store
from memtoll.proxy.store.ablations import reported_store
from memtoll.proxy.store.records import Observed, Outcome, RunStart, Scoring
from memtoll.proxy.store.writer import Tape

_MARKING_RULES = ("injected", "memory_tool", "truncation_markers")
_ERRORS = "SELECT error, count(*) FROM outcomes WHERE error IS NOT NULL GROUP BY error ORDER BY 2 DESC, 1"


@contextmanager
def ablation_report(
    plan: AblationPlan, sender: Sender, results: Results
) -> Iterator[tuple[AblationReport, DuckDBPyConnection]]:
    """The connection supplies the transcripts of the HTML page."""
    with _scratch(plan, sender, results) as (db, options, scratch):
        report = wording.with_errors_told(build_report(db, options), db.sql(_ERRORS).fetchall())
        spending = whole_spending(db, report)
        ablation = _summary(spending, plan, sender, results, report.settings.cluster == OWNER)
        tasks = results.pairs[BASELINE]
        entries = entry_effects(plan.source, tasks, results.attribution) if plan.entries else ()
        added: dict[str, Any] = {
            "spending": spending,
            "notes": wording.notes(plan, ablation),
            "sections": wording.sections(plan, ablation, entries, results.attribution),
        }
        if plan.scorer is None:
            added["answer"] = wording.UNSCORED
        whole = AblationReport(**asdict(report) | added, ablation=ablation, entries=entries)
        _keep(sender.config.store, scratch, whole, results.attribution is not None)
        yield whole, db


def _keep(store: Store, scratch: Store, report: AblationReport, entries_tested: bool) -> None:
    """Keep the report and its tape for the viewer. Entries stay until a later ablation has its own."""
    saved = SavedReport(
        name=report.ablation.source,
        report=as_raw(report),
        entries=report.entries,
        entries_tested=entries_tested,
    )
    if not report.entries and (earlier := next(iter(saved_reports(store).values()), None)):
        saved = replace(saved, entries=earlier.entries, entries_tested=earlier.entries_tested)
    with suppress(OSError):  # the disk may be full, and the report is still to be shown
        shutil.rmtree(reported_store(store).root, ignore_errors=True)
        shutil.copytree(scratch.tape, reported_store(store).tape)
        save_report(store, RUN, saved)


def is_decided(plan: AblationPlan, sender: Sender, results: Results) -> bool:
    """Whether the report's stopping rule stops at these results."""
    with _scratch(plan, sender, results) as (db, options, _):
        return any(stop.reason != "undecided" for stop in load_stops(db, options).values())


@contextmanager
def _scratch(
    plan: AblationPlan, sender: Sender, results: Results
) -> Iterator[tuple[DuckDBPyConnection, ReportOptions, Store]]:
    scores = _scores_by_arm(plan, results)
    options = ReportOptions(
        baseline=BASELINE,
        arms=tuple(arm for arm in scores if arm != BASELINE) or (MEMORY,),
        primary=CellKey.of(MEMORY, {}) if PLACEBO in scores else None,
        controls=(PLACEBO,),
        title=f"Ablation of {plan.source.name}",
        stopping=plan.stopping,
    )
    with tempfile.TemporaryDirectory(dir=sender.config.store.root) as folder:
        scratch = Store(Path(folder))
        _write_tape(scratch, plan, sender, results, scores)
        with connect(scratch) as db:
            yield db, options, scratch


def _scores_by_arm(plan: AblationPlan, results: Results) -> dict[str, dict[str, float | None]]:
    """A judge's score holds only within its pair, so a judged placebo cannot stand beside the baseline."""
    if plan.scorer is None:
        return {}
    main = results.pairs[BASELINE]
    scores = {
        arm: {task: both[side] for task, both in main.items()} for side, arm in enumerate((MEMORY, BASELINE))
    }
    if isinstance(plan.scorer, ByExpected) and PLACEBO in results.pairs:
        scores[PLACEBO] = {task: both[1] for task, both in results.pairs[PLACEBO].items()}
    return scores


def _write_tape(
    store: Store,
    plan: AblationPlan,
    sender: Sender,
    results: Results,
    scores: Mapping[str, Mapping[str, float | None]],
) -> None:
    asks = {arms[MEMORY].recorded.task: arms for arms in plan.asks}
    texts = dict.fromkeys(text for recorded in plan.tasks for text in recorded.rules.texts)
    rules = [{key: v for key, v in tomllib.loads(text).items() if key in _MARKING_RULES} for text in texts]
    start = RunStart(run=RUN, rules=tuple(map(tomli_w.dumps, rules)), prices=plan.source.prices.dumps())
    with Tape(store, start) as tape:
        for call in sender.used:
            if call.task and call.task in results.pairs[BASELINE]:
                ask = asks[call.task].get(call.arm or "") if call.purpose == TASK else None
                tape.append(
                    replace(call, run=RUN, factors={}, at=tape.now(), observed=ask and _observed(ask))
                )
            else:
                tape.append(replace(call, run=RUN, arm=CUT_OFF, factors={}, at=tape.now(), observed=None))
        for arm, by_task in scores.items():
            outcomes = (_outcome(plan, sender, asks[task][arm], score) for task, score in by_task.items())
            tape.append(Scoring(run=RUN, arm=arm, outcomes=tuple(outcomes), source="ablate"))


def _observed(ask: Ask) -> Observed | None:
    """What the source run knew of its libraries, without which their memory would not be recognised here."""
    recorded = ask.recorded
    if ask.arm == BASELINE or not recorded.libraries:
        return None
    swapped = [each.text for edits in ask.edits.texts.values() for each in edits]
    seen = recorded.call.observed or Observed()
    recalled = swapped or seen.recalled or [entry.text for entry in recorded.entries]
    return Observed(libraries=recorded.libraries, thread=seen.thread, recalled=tuple(recalled))


def _outcome(plan: AblationPlan, sender: Sender, ask: Ask, score: float | None) -> Outcome:
    call, task = sender.known(ask), ask.recorded.task
    detail = {"output": in_words(reply_of(call))} if call else {}
    if isinstance(plan.scorer, ByExpected):
        detail["expected"] = plan.scorer.expected[task]
    error = None
    if score is None:
        is_step = call is not None and not ask.recorded.is_answered_by(reply_of(call))
        why = "The reply calls a tool." if is_step else "The pair has no verdict from the judge."
        error = str(sender.failures.get(ask.key, why))
    return Outcome(task=task, trial=1, score=score, error=error, owner=ask.recorded.owner, detail=detail)


def _summary(
    spending: Spending, plan: AblationPlan, sender: Sender, results: Results, by_owner: bool
) -> Ablation:
    tasks = plan.source.tasks
    changes = {}
    if plan.scorer is None:
        by_owner = plan.has_enough_owners
        for arm, values in results.pairs.items():
            if found := _difference({task: both[::-1] for task, both in values.items()}, tasks, by_owner):
                changes[arm] = found
    return Ablation(
        calls=spending.spent_calls,
        cost_usd=None if spending.unknown_cost else spending.spent_usd,
        source=plan.source.name,
        scoring="expected" if isinstance(plan.scorer, ByExpected) else "judge" if plan.scorer else None,
        tasks=len(results.pairs[BASELINE]),
        skipped=dict(plan.skipped),
        finished=sender.is_finished,
        answer_changes=changes,
        against_placebo=_difference(results.pairs.get(PLACEBO, {}), tasks, by_owner) if plan.scorer else None,
    )


def _difference(
    values: Mapping[str, Scores], tasks: Mapping[str, Recorded], by_owner: bool
) -> RateDifference | None:
    known = {task: (a, b) for task, (a, b) in values.items() if a is not None and b is not None}
    if not known:
        return None
    first, second = zip(*known.values(), strict=True)
    clusters = [tasks[task].owner or task for task in known] if by_owner else None
    found = paired_gain([a - b for a, b in known.values()], clusters, binary={*first, *second} <= {0, 1})
    return RateDifference(
        tasks=len(known),
        rate=sum(first) / len(known),
        reference_rate=sum(second) / len(known),
        interval=found.interval,
        p=found.p,
    )
