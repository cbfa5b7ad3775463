"""Running what is left of a study: bounded in parallel, under one cap, and safe to stop at any moment."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from memtoll.analyzer.document import numbers
from memtoll.harness.study.plan.history import Stage, StudyHistory, names, read_study_history
from memtoll.harness.study.plan.kind import Build
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.lock import run_labels
from memtoll.harness.study.plan.schema import Split, in_plan_terms
from memtoll.harness.study.run import schedule
from memtoll.harness.study.run.job import BuiltMemory, Executor, JobResult
from memtoll.harness.study.run.mutex import exclusively
from memtoll.harness.study.run.progress import StudyProgress
from memtoll.harness.study.run.schedule import WHOLE, Assignment, Shard, Unit
from memtoll.harness.study.verdict.import_results import import_results
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.coupling import Coupler
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome

A = TypeVar("A")
R = TypeVar("R")

INTERRUPTED = "The study was interrupted."
_WATCH_S = 0.05


@dataclass(frozen=True)
class Flip:
    """An episode whose score a new scorer changed."""

    cell: CellKey
    before: Outcome
    after: Outcome
    trial: int


@dataclass(frozen=True)
class RunSummary:
    finished: int = 0
    unfinished: int = 0
    """Episodes, of those that this command set out to do."""
    halt_reason: str | None = None
    flipped: tuple[Flip, ...] = ()

    def require_finished(self) -> None:
        if self.unfinished:
            raise MemtollError(
                f"{self.halt_reason or 'Some jobs failed, as shown above.'} "
                f"Unfinished: {numbers.counted(self.unfinished, 'episode')}. "
                "The same command resumes, and pays for no completed call again."
            )


def run_study(
    study: Study,
    store: Store,
    split: Split = "test",
    *,
    shard: Shard = WHOLE,
    rescore_only: bool = False,
    quiet: bool = False,
) -> RunSummary:
    """Do what is left. `rescore_only` takes only the episodes that another scorer has scored, and `quiet`
    gives no line to a job that went well."""
    units = schedule.full_run(study, split, shard)
    return run_units(study, store, units, split, "run", shard, rescore_only=rescore_only, quiet=quiet)


def is_finished(study: Study, store: Store, split: Split) -> bool:
    history = read_study_history(store, study.plan.name)
    left = schedule.left_to_do(schedule.full_run(study, split), history, study.snapshot.scorers[split])
    return study.snapshot.imported or next(left, None) is None


def run_units(
    study: Study,
    store: Store,
    units: Sequence[Unit],
    split: Split,
    stage: Stage,
    shard: Shard = WHOLE,
    *,
    rescore_only: bool = False,
    quiet: bool = False,
) -> RunSummary:
    labels = run_labels(study, split, stage, str(shard))
    if study.snapshot.imported:
        return RunSummary(import_results(study, store))
    with exclusively(store, study.plan.name, shard):
        history = read_study_history(store, study.plan.name)
        work = list(schedule.left_to_do(units, history, labels.scorer))
        if rescore_only:
            work = [
                Assignment(it.unit, tuple(it.earlier), it.resumes, it.earlier) for it in work if it.earlier
            ]
        if not work:
            return RunSummary()
        if not rescore_only:
            study.kind.check_ready()
        episodes = sum(len(it.tasks) for it in work)
        identities = {unit.identity for unit in units}
        coupler = Coupler(store, runs=names(history.of(identities))) if study.plan.couple else None
        budget = _budget(study, store, history, shard)
        with study.kind.gateway() as upstream:
            executor = Executor(study, store, history, labels, upstream, budget, coupler)
            with StudyProgress(episodes, budget.limit_usd) as meter, _halting_on_signals(executor):
                results = _Session(executor, meter, quiet).run(work)
    finished = sum(len(result.kept) for result in results)
    reason = executor.halt_reason and in_plan_terms(executor.halt_reason)
    if reason and reason.startswith("The spend cap"):
        reason += (
            " To go on, raise `max_spend`."
            if shard == WHOLE
            else " That is this shard's part of `max_spend`."
        )
    return RunSummary(finished, episodes - finished, reason, tuple(_flips(results)))


def _budget(study: Study, store: Store, history: StudyHistory, shard: Shard) -> Budget:
    """Shards get equal parts of what other work, such as the pilot, has left of the cap."""
    cap = study.plan.max_spend
    if shard == WHOLE or cap is None:
        return Budget(cap, store, names(history.runs), study.prices)
    outside = [run for run in history.runs if not run.labels.shard.endswith(f"/{shard.count}")]
    others = [run for run in history.runs if run.labels.shard != str(shard)]
    left, unspent = (cap - Budget(None, store, names(it), study.prices).spent_usd for it in (outside, others))
    own = (run for run in history.runs if run.labels.shard == str(shard))
    return Budget(max(min(left / shard.count, unspent), 0), store, names(own), study.prices)


def _flips(results: Sequence[JobResult]) -> Iterator[Flip]:
    for result in results:
        unit, earlier = result.assignment.unit, result.assignment.earlier
        for outcome in result.kept:
            if outcome.task in earlier and earlier[outcome.task].score != outcome.score:
                yield Flip(unit.cell.name, earlier[outcome.task], outcome, unit.trial)


@contextmanager
def _halting_on_signals(executor: Executor) -> Iterator[None]:
    """Ctrl-C, or a scheduler's SIGTERM, lets calls in flight finish. A second one ends the process."""

    def halt(number: int, frame: object) -> None:
        executor.halt(INTERRUPTED)
        signal.signal(number, signal.SIG_DFL)
        os.write(2, b"\nStopping: calls in flight may finish first. Interrupt again to leave at once.\n")

    is_main = threading.current_thread() is threading.main_thread()
    heeded = [n for n in (signal.SIGINT, signal.SIGTERM) if is_main and signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, halt) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Session:
    def __init__(self, executor: Executor, meter: StudyProgress, quiet: bool) -> None:
        self._executor, self._meter, self._quiet = executor, meter, quiet
        self._results: list[JobResult] = []
        self._noticed: set[str] = set()

    def run(self, work: Sequence[Assignment]) -> list[JobResult]:
        memories = self._memories(work)
        ready = [it for it in work if it.unit.build in memories]
        for assignment, done in self._each(ready, lambda it: self._executor.job(it, memories[it.unit.build])):
            result = done if isinstance(done, JobResult) else JobResult(assignment, problem=done)
            self._results.append(result)
            label, count = assignment.unit.label, numbers.counted(len(assignment.tasks), "task")
            if result.problem:
                self._say(f"{label}: {len(result.kept)} of {count} finished: {result.problem}")
            elif not self._quiet:
                self._say(f"{label}: {count} done")
        return self._results

    def _memories(self, work: Sequence[Assignment]) -> dict[Build | None, BuiltMemory | None]:
        """Each build that succeeded, and None for the cells that need none."""
        built: dict[Build | None, BuiltMemory | None] = {}
        builds = list(dict.fromkeys(it.unit.build for it in work if it.unit.build))
        for build, memory in self._each(builds, self._executor.memory):
            if isinstance(memory, BuiltMemory):
                built[build] = memory
            else:
                self._say(f"{build.arm}: its memory was not built: {memory}")
        if built and not self._quiet:
            count = numbers.counted(len(built), "memory", "memories")
            self._say(f"{count} ready, to read in {os.path.relpath(self._executor.study.memories)}")
        return built | {None: None}

    def _each(self, items: Sequence[A], action: Callable[[A], R]) -> Iterator[tuple[A, R | str]]:
        """Each item that was started, with its result or what went wrong, as they finish."""

        def attempt(item: A) -> R | str | None:
            try:
                return None if self._executor.halt_reason else action(item)
            except (MemtollError, OSError) as error:
                return str(error)
            except Exception as error:  # such as the user's own class: the other cells go on
                place = traceback.extract_tb(error.__traceback__)[-1]
                return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"

        with ThreadPoolExecutor(self._executor.study.kind.parallel()) as pool:
            waiting: dict[Future[R | str | None], A] = {pool.submit(attempt, item): item for item in items}
            try:
                while waiting:
                    for future in wait(waiting, _WATCH_S, FIRST_COMPLETED).done:
                        item = waiting.pop(future)
                        if (result := future.result()) is not None:
                            yield item, result
                    self._executor.watch()
                    self._update()
                    self._pass_on_notices()
            finally:
                if waiting:
                    self._executor.halt(INTERRUPTED)
                    self._executor.watch()

    def _update(self) -> None:
        under_way = sum(work.progress for work in self._executor.active.copy())
        done = sum(len(result.kept) for result in self._results)
        self._meter.update(done + under_way, self._executor.budget.spent_usd)

    def _pass_on_notices(self) -> None:
        """Once each, though every proxy may have the same to say. A halt is explained at the end."""
        while self._executor.notices:
            notice = self._executor.notices.pop(0)
            if notice not in self._noticed and not self._executor.halt_reason:
                self._noticed.add(notice)
                self._say(notice)

    def _say(self, message: str) -> None:
        self._update()
        self._meter.say(in_plan_terms(message))
