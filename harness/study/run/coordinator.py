"""Running what is left of a study: bounded in parallel, under one cap, and safe to stop at any moment."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from memtoll.analyzer.document import numbers
from memtoll.harness.study.plan.history import (
    Stage,
    StudyHistory,
    account_of,
    names,
    note_store,
    read_study_history,
)
from memtoll.harness.study.plan.kind import Build, Notify
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.lock import run_labels
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.run import schedule
from memtoll.harness.study.run.blocks import next_units
from memtoll.harness.study.run.job import BuiltMemory, Executor, JobResult, explain
from memtoll.harness.study.run.mutex import exclusively
from memtoll.harness.study.run.schedule import WHOLE, Rounds, Shard, Unit
from memtoll.harness.study.verdict.import_results import import_results
from memtoll.harness.wrap.signals import stop_signals
from memtoll.proxy.common.errors import MemtollError, Notice
from memtoll.proxy.server.budget import SPEND_CAP, Budget
from memtoll.proxy.server.coupling import Coupler
from memtoll.proxy.server.refusal import print_notice
from memtoll.proxy.server.start import take_back
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome

A = TypeVar("A")
R = TypeVar("R")

INTERRUPTED = Notice("The study was interrupted.", code="interrupted")
_WATCH_S = 0.05


@dataclass(frozen=True)
class RunSummary:
    finished: int = 0
    unfinished: int = 0
    """Episodes, of those that this command set out to do."""
    halt: Notice | None = None
    results: Sequence[JobResult] = ()
    is_one_block: bool = False
    """The study stops early, so more may follow what is unfinished."""

    @property
    def flipped(self) -> list[tuple[Unit, Outcome]]:
        """The outcomes whose score a new scorer changed. The old ones are in `Unit.earlier`."""
        kept = ((result.unit, outcome) for result in self.results for outcome in result.kept)
        return [(unit, it) for unit, it in kept if unit.earlier.get(it.task, it).score != it.score]

    def require_finished(self) -> None:
        if self.unfinished:
            reason = self.halt or Notice("Some jobs failed, as shown above.")
            where = " in this block" if self.is_one_block else ""
            raise MemtollError(
                f"{reason.text} Unfinished{where}: {numbers.counted(self.unfinished, 'episode')}. "
                "The same command resumes, and pays for no completed call again.",
                settings=reason.settings,
                code=reason.code,
            )


@dataclass(frozen=True)
class Listener:
    """How a running study reports to its front end."""

    notify: Notify = print_notice
    progress: Callable[[int, int, Budget], None] = lambda done, total, budget: None
    """Takes the episodes that are done, and all that have been handed out."""
    quiet: bool = False
    """Say nothing of a job that went well."""


_PLAIN = Listener()


def is_finished(study: Study, store: Store, split: Split) -> bool:
    if study.snapshot.imported:
        return True
    history = read_study_history(store, study.plan.name)
    return not any(
        schedule.left_to_do(next_units(study, store, history, split), history, study.snapshot.scorers[split])
    )


def run_study(
    study: Study,
    store: Store,
    split: Split = "test",
    *,
    shard: Shard = WHOLE,
    rounds: Rounds | None = None,
    stage: Stage = "run",
    rescore_only: bool = False,
    listener: Listener = _PLAIN,
) -> RunSummary:
    """Run round after round, until one has nothing left to do or cannot be finished.

    Without `rounds`, a round is the whole shard, or one block of a study that stops early. `rescore_only`
    takes only what another scorer has scored.
    """
    if study.snapshot.imported:
        return RunSummary(import_results(study, store, listener.notify))
    labels = run_labels(study, split, stage, str(shard))
    started: set[tuple[str, int, str]] = set()

    def next_round(history: StudyHistory) -> list[Unit]:
        wanted = rounds(history) if rounds else next_units(study, store, history, split, shard)
        units = list(schedule.left_to_do(wanted, history, labels.scorer))
        if rescore_only:
            units = [replace(unit, tasks=tuple(unit.earlier)) for unit in units if unit.earlier]
        # An episode is started once, even if an outcome from a machine whose clock is ahead hides its own.
        units = [it for it in units if (it.identity, it.trial, it.tasks[0]) not in started]
        started.update((unit.identity, unit.trial, task) for unit in units for task in unit.tasks)
        return units

    with exclusively(store, study.plan.name, shard):
        take_back(store, listener.notify)
        history = read_study_history(store, study.plan.name)
        if not (units := next_round(history)):
            return RunSummary()
        if not rescore_only:
            study.runner.check_ready()
        identities = {it.identity for it in units} | {it.identities[split] for it in study.snapshot.cells}
        coupler = Coupler(store, runs=names(history.of(identities))) if study.plan.couple else None
        budget = _budget(study, store, history, shard)
        for warning in budget.warnings():
            listener.notify(warning)
        with study.runner.gateway(listener.notify) as upstream:
            note_store(store, study.output)
            executor = Executor(study, store, history, labels, upstream, budget, coupler)
            pool = _JobPool(executor, listener)
            with _halting_on_signals(executor):
                while units:
                    pool.run(units)
                    if pool.finished < pool.episodes:
                        break
                    executor.history = read_study_history(store, study.plan.name, executor.history)
                    units = next_round(executor.history)
    halt = executor.halted
    if halt and halt.code == SPEND_CAP:
        advice = "To go on, raise the cap." if shard == WHOLE else "That is this shard's part of the cap."
        halt = replace(halt, text=f"{halt.text} {advice}", settings=("max_spend",))
    is_one_block = not rounds and bool(study.snapshot.rule_for(split))
    return RunSummary(pool.finished, pool.episodes - pool.finished, halt, pool.results, is_one_block)


def _budget(study: Study, store: Store, history: StudyHistory, shard: Shard) -> Budget:
    """Shards get equal parts of what other work, such as the pilot, has left of the cap."""
    cap, prefix = study.plan.max_spend, account_of(study.plan.name)

    def of_shards(limit: float | None, is_counted: Callable[[str], bool]) -> Budget:
        return Budget(
            limit,
            store,
            names(run for run in history.runs if is_counted(run.labels.shard)),
            study.prices,
            account=f"{prefix}{shard}",
            counts=lambda account: account.startswith(prefix) and is_counted(account.removeprefix(prefix)),
        )

    if shard == WHOLE or cap is None:
        return of_shards(cap, lambda other: True)
    left = cap - of_shards(None, lambda other: not other.endswith(f"/{shard.count}")).spent_usd
    unspent = cap - of_shards(None, lambda other: other != str(shard)).spent_usd
    return of_shards(max(min(left / shard.count, unspent), 0), lambda other: other == str(shard))


def _halting_on_signals(executor: Executor) -> AbstractContextManager[object]:
    """The first signal lets calls in flight finish, however long they take. Another cuts them short."""

    def halt() -> None:
        executor.halt(INTERRUPTED)
        with suppress(OSError):  # the terminal may be gone
            os.write(
                2, b"\nStopping once calls in flight have finished. Interrupt again to cut them short.\n"
            )

    return stop_signals(halt, executor.hurry)


class _JobPool:
    """Runs each round's builds and then its jobs in parallel, and reports on them."""

    def __init__(self, executor: Executor, listener: Listener) -> None:
        self._executor, self._listener = executor, listener
        self._told: set[Notice] = set()
        self.results: list[JobResult] = []
        self.episodes = self.finished = 0

    def run(self, units: Sequence[Unit]) -> None:
        self.episodes += sum(len(unit.tasks) for unit in units)
        memories = self._memories(units)
        ready = [unit for unit in units if unit.build in memories]
        for unit, done in self._each(ready, lambda it: self._executor.job(it, memories[it.build])):
            result = done if isinstance(done, JobResult) else JobResult(unit, problem=done)
            self.results.append(result)
            self.finished += len(result.kept)
            count = numbers.counted(len(unit.tasks), "task")
            if result.problem:
                self._say(result.problem, f"{unit.label}: {len(result.kept)} of {count} finished: ")
            elif not self._listener.quiet:
                self._say(Notice(f"{unit.label}: {count} done"))

    def _memories(self, units: Sequence[Unit]) -> dict[Build | None, BuiltMemory | None]:
        """Each build that succeeded, and None for the units that need none."""
        built: dict[Build | None, BuiltMemory | None] = {}
        builds = list(dict.fromkeys(unit.build for unit in units if unit.build))
        for build, memory in self._each(builds, self._executor.memory):
            if isinstance(memory, BuiltMemory):
                built[build] = memory
            else:
                self._say(memory, f"{build.label}: its memory was not built: ")
        if built and not self._listener.quiet:
            count = numbers.counted(len(built), "memory", "memories")
            self._say(Notice(f"{count} ready, to read in {os.path.relpath(self._executor.study.memories)}"))
        return built | {None: None}

    def _each(self, items: Sequence[A], action: Callable[[A], R]) -> Iterator[tuple[A, R | Notice]]:
        """Each item that was started, with its result or what went wrong, as they finish."""

        def attempt(item: A) -> R | Notice | None:
            try:
                return None if self._executor.halted else action(item)
            except Exception as error:  # even the user's own code must not stop the other cells
                return explain(error)

        with ThreadPoolExecutor(self._executor.study.runner.parallel()) as pool:
            waiting = {pool.submit(attempt, item): item for item in items}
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
        self._listener.progress(self.finished + under_way, self.episodes, self._executor.budget)

    def _pass_on_notices(self) -> None:
        """Each is told once, though every job may repeat it. A halt is left for the summary."""
        while self._executor.notices:
            notice = self._executor.notices.pop(0)
            if notice not in self._told and not (self._executor.halted and notice.code):
                self._told.add(notice)
                self._say(notice)

    def _say(self, notice: Notice, prefix: str = "") -> None:
        self._update()
        with suppress(OSError):  # a closed terminal or a full log must not cost a call
            self._listener.notify(replace(notice, text=prefix + notice.text))
