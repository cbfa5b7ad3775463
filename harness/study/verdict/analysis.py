"""From a database and a snapshot to a study's report and verdict.

It reads neither the study's files nor the clock, so `verify` gets the same answer from a bundle. Nothing in
the answer depends on how the work was split into runs or shards.
"""

import itertools
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from memtoll.analyzer.db.scope import narrow
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.options import METHODS, ReportOptions, SideTable
from memtoll.analyzer.report.stopping.decisions import blocks_needed, load_stops
from memtoll.harness.study.plan.history import Labels
from memtoll.harness.study.plan.kind import kind_named
from memtoll.harness.study.plan.lock_file import Lock
from memtoll.harness.study.plan.schema import Plan, Split
from memtoll.harness.study.plan.snapshot import Snapshot
from memtoll.harness.study.plan.validate import levels_at, strata_named
from memtoll.harness.study.verdict import claims, wording
from memtoll.harness.study.verdict.model import Deviation, Registration, Unfinished, Verdict, overall
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed


@dataclass(frozen=True)
class Analysed:
    report: Report
    verdict: Verdict
    runs: tuple[str, ...]
    """Those that the report is about."""

    def as_json(self) -> dict[str, Any]:
        """What `report --format json` gives, with the verdict under `study`."""
        return {**msgspec.to_builtins(self.report), "study": msgspec.to_builtins(self.verdict)}


@dataclass(frozen=True)
class _RunRow:
    """A run as the database has it, since a bundle may have no tape."""

    name: str
    labels: Labels
    spent_usd: float | None
    cost_unknown: bool
    has_work: bool
    has_answers: bool
    """A model answered it, even if nothing was then scored."""
    episodes: frozenset[tuple[str, int]]
    scored_at: float

    @property
    def is_look(self) -> bool:
        """Whether it showed anything of how the test tasks go."""
        asked = self.labels.split == "test" and self.labels.stage != "build"
        return asked and (self.has_answers or bool(self.episodes))


class NoResults(InputError):
    def __init__(self, study: str, split: Split) -> None:
        super().__init__(
            f"The store holds no {split} results of the study {study!r} under this plan. "
            "Run it with `memtoll study run`, or name the store that it ran in.",
            settings=("store",),
        )


def _history(db: DuckDBPyConnection, study: str) -> list[_RunRow]:
    rows = db.execute("""
        SELECT run, labels, spent_usd, cost_unknown, calls + outcomes > 0,
            run IN (SELECT run FROM tape_calls WHERE outcome = 'ok' AND api <> 'other'), scored, scored_at
        FROM runs
        LEFT JOIN (
            SELECT run, list(row(nfc_normalize(task), trial)) AS scored, epoch(max(scored_at)) AS scored_at
            FROM outcomes WHERE NOT is_void GROUP BY run
        ) USING (run)
        ORDER BY started_at, run
    """).fetchall()
    return [
        _RunRow(name, labels, spent, unknown, worked, answered, frozenset(episodes or ()), at or 0)
        for name, text, spent, unknown, worked, answered, episodes, at in rows
        if (labels := Labels.from_tape(json.loads(text))) and labels.study == study
    ]


def narrowed(
    db: DuckDBPyConnection, snapshot: Snapshot, split: Split, runs: Collection[str], methods: int = METHODS
) -> ReportOptions:
    """Narrow `db`, which must show the whole store, to some runs. Gives the plan's options for a report."""
    plan, tasks = snapshot.plan(), snapshot.tasks[split]
    tasks = tasks | {composed(task): values for task, values in tasks.items()}  # as sync spells them
    narrow(db, runs, None, tasks=tasks, drop_other_calls=methods < 2)
    attributes = tuple(sorted({name for values in tasks.values() for name in values}))
    rows = tuple({**values, "task": task} for task, values in tasks.items())
    primary = plan.analysis.primary
    return ReportOptions(
        baseline=plan.baseline,
        metric=plan.analysis.metric,
        score_range=plan.analysis.score_range,
        pass_mark=plan.analysis.pass_mark,
        by=strata_named(plan),
        side_tables=(SideTable("the plan", ("task", *attributes), rows, key="task"),) if attributes else (),
        cluster=plan.analysis.cluster,
        errors_fail=plan.analysis.errors_fail,
        lower_is_better=plan.analysis.lower_is_better,
        carries_over={cell.arm: cell.carries for cell in snapshot.cells},
        stopping=snapshot.rule_for(split) or False,
        seed=plan.seed,
        margin=plan.analysis.margin,
        primary=CellKey(primary.arm, levels_at(plan, primary.at)[0]) if primary else None,
        uses=plan.analysis.uses,
        title=plan.question or plan.name,
        partial=True,
        methods=methods,
    )


def blocks_to_run(db: DuckDBPyConnection, snapshot: Snapshot, options: ReportOptions) -> dict[CellKey, int]:
    """How many blocks each cell needs, by the scores so far. Empty if the study does not stop early."""
    if not (rule := options.stopping):
        return {}
    arms = (cell.key for cell in snapshot.cells if cell.arm != rule.baseline)
    pairs = [(CellKey(rule.baseline, arm.factors), arm) for arm in arms]
    return blocks_needed(rule, pairs, load_stops(db, options))


def analyse(
    db: DuckDBPyConnection, snapshot: Snapshot, lock: Lock | None, split: Split, methods: int = METHODS
) -> Analysed:
    """`db` must show the whole store, and is left narrowed to the runs reported."""
    plan = snapshot.plan()
    history = _history(db, plan.name)
    identities = {cell.identities[split] for cell in snapshot.cells}
    current = [
        run for run in history if run.labels.identity in identities and run.labels.trial <= plan.trials
    ]
    if not any(run.episodes for run in current):
        raise NoResults(plan.name, split)
    runs = tuple(run.name for run in current)
    options = narrowed(db, snapshot, split, runs, methods)
    unfinished = _unfinished(snapshot, plan, split, current, blocks_to_run(db, snapshot, options))
    waiting = tuple(it.cell for it in unfinished)
    report = build_report(db, replace(options, unfinished=waiting))
    results = claims.StudyResults(plan, snapshot.cells, report, waiting, methods)
    judged = tuple(claims.judge(claim, results) for claim in plan.claims)
    models = db.execute(
        "SELECT DISTINCT model FROM calls WHERE counted AND purpose = 'task' ORDER BY 1"
    ).fetchall()
    before = _episodes_before(lock, history)
    tested = {run.labels.plan for run in history if run.labels.split == "test" and run.has_work}
    seen = {run.labels.plan for run in history if run.is_look}
    lower_bound = any(run.cost_unknown for run in history)
    spent = math.fsum(run.spent_usd or 0 for run in history)
    verdict = Verdict(
        study=plan.name,
        split=split,
        verdict=overall([claim.status for claim in judged]),
        claims=judged,
        scope=wording.scope(snapshot, split, report, [model for (model,) in models if model], methods),
        registration=_registration(snapshot, before),
        episodes_before_lock=before[0] if before else 0,
        deviations=tuple(
            Deviation(reason=revision.reason or "", changes=revision.changes, episodes_before=episodes)
            for revision, episodes in zip(lock.revisions[1:] if lock else (), before[1:], strict=True)
        ),
        planned_episodes=len(snapshot.cells) * len(snapshot.tasks[split]) * plan.trials,
        unfinished=unfinished,
        test_runs_under_changed_plan=0 if snapshot.imported else max(len(tested) - 1, 0),
        test_looks_under_changed_plan=0 if snapshot.imported else max(len(seen) - 1, 0),
        spent_usd=None if lower_bound and not spent else round(spent, 12),
        spend_is_lower_bound=lower_bound,
        max_spend=plan.max_spend,
    )
    notes = (*report.notes, *wording.notes(verdict, snapshot), *_rebuilt(current, history))
    own = wording.verdict_section(verdict), wording.plan_section(verdict, snapshot)
    sections = (*own, *kind_named(plan.kind).sections(db))
    answer = f"{report.answer} {wording.way_out(report, lock is not None)}".rstrip()
    return Analysed(replace(report, answer=answer, notes=notes, sections=sections), verdict, runs)


def _unfinished(
    snapshot: Snapshot, plan: Plan, split: Split, runs: Sequence[_RunRow], blocks: Mapping[CellKey, int]
) -> tuple[Unfinished, ...]:
    found = []
    for cell in snapshot.cells:
        tasks = itertools.chain(*snapshot.blocks[: blocks[cell.key]]) if blocks else snapshot.tasks[split]
        planned = set(itertools.product(map(composed, tasks), range(1, plan.trials + 1)))
        own = [run for run in runs if run.labels.identity == cell.identities[split]]
        own.sort(key=lambda run: run.scored_at)
        scorers = {episode: run.labels.scorer for run in own for episode in run.episodes}
        left = sum(scorers.get(episode) != snapshot.scorers[split] for episode in planned)
        # A task that an existing file lacks is missing for good, which the report shows.
        if left and not (snapshot.imported and scorers):
            found.append(Unfinished(cell=cell.key, episodes=left))
    return tuple(found)


def _episodes_before(lock: Lock | None, history: Sequence[_RunRow]) -> list[int]:
    """For each revision, the test episodes that were run before it, in its own store or in a merged one."""
    revisions = lock.revisions if lock else ()
    counts = []
    for position, revision in enumerate(revisions):
        since = {later.id for later in revisions[position:]}
        earlier = (run for run in history if run.labels.split == "test" and run.labels.lock not in since)
        episodes = {(run.labels.identity, episode) for run in earlier for episode in run.episodes}
        counts.append(max(revision.episodes_before, len(episodes)))
    return counts


def _registration(snapshot: Snapshot, episodes_before: Sequence[int]) -> Registration:
    if not episodes_before:
        return "exploratory"
    return "locked-after-results" if snapshot.imported or episodes_before[0] else "locked"


def _rebuilt(current: Sequence[_RunRow], history: Sequence[_RunRow]) -> list[str]:
    """Stores that could not see each other may each have built the same memory."""
    used: dict[str, set[str]] = {}
    identity_of = {run.name: run.labels.identity for run in history}
    for run in current:
        if run.labels.memory in identity_of:
            used.setdefault(identity_of[run.labels.memory], set()).add(run.labels.memory)
    copies = max(map(len, used.values()), default=1)
    if copies == 1:
        return []
    return [f"A memory was built and paid for {copies} times, in separate stores, and the copies may differ."]
