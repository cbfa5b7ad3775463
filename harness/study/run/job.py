"""Executing one build or one job under a proxy of its own, and recording the outcomes."""

import json
import os
import shutil
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from typing import Any

from msgspec.structs import replace

from memtoll.harness.study.plan.fingerprints import digest, path_digest
from memtoll.harness.study.plan.history import Labels, StudyHistory
from memtoll.harness.study.plan.kind import NOTHING_BUILT, Build, Job, Work
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.orders import sequence_numbers
from memtoll.harness.study.run.schedule import Unit
from memtoll.harness.wrap.variables import with_services
from memtoll.harness.wrap.vetting import vet
from memtoll.proxy.accounting.job_calls import job_calls
from memtoll.proxy.common.cell import new_run_name
from memtoll.proxy.common.errors import MemtollError, Notice
from memtoll.proxy.common.files import write_text
from memtoll.proxy.common.urls import http_url, same_origin
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.coupling import Coupler
from memtoll.proxy.server.refusal import TAPE_FAILED
from memtoll.proxy.server.start import RunningProxy, start_proxy
from memtoll.proxy.server.summary import describe_held
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call, Outcome, RunEnd, Scoring
from memtoll.proxy.store.writer import add_to_run


@dataclass(frozen=True)
class BuiltMemory:
    run: str
    """The first run of the lineage that built it."""
    folder: Path


@dataclass(frozen=True)
class JobResult:
    unit: Unit
    kept: tuple[Outcome, ...] = ()
    problem: Notice | None = None
    """Why some of its tasks are unfinished."""


def explain(error: Exception) -> Notice:
    if isinstance(error, MemtollError):
        return error.notice
    if isinstance(error, OSError):
        return Notice(str(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Notice(f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})")


@dataclass(eq=False)
class ActiveWork:
    """A build or a job under way."""

    proxy: RunningProxy
    deadline: float | None
    begun: set[str | None]
    """The tasks that have made a call."""
    tasks: tuple[str, ...] = ()
    """Those that it is to finish."""
    stop: threading.Event = field(default_factory=threading.Event)
    timed_out: bool = False
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def tape_failed(self) -> bool:
        """If so, the tape does not show which calls were refused, and no outcome can be trusted."""
        return TAPE_FAILED in self.proxy.halt_codes

    @property
    def progress(self) -> int:
        """About how many tasks are done. A command tells nothing before its end, but its calls do."""
        return min(max(len(self.outcomes), len(self.begun.intersection(self.tasks)) - 1), len(self.tasks))


@dataclass
class Executor:
    """Safe to call from several threads. Another must call `watch` now and then."""

    study: Study
    store: Store
    history: StudyHistory
    labels: Labels
    """Those that all its runs share."""
    upstream: str | None
    budget: Budget
    coupler: Coupler | None
    halted: Notice | None = None
    """Why nothing more may start. What is under way is then stopped."""
    active: set[ActiveWork] = field(default_factory=set)
    notices: list[Notice] = field(default_factory=list)
    """What its builds, jobs and proxies have to tell the user."""
    _reached: bool = False
    _is_hurried: bool = False

    def halt(self, reason: Notice | None) -> None:
        self.halted = self.halted or reason

    def hurry(self) -> None:
        """Cut the calls in flight short. They are still recorded."""
        self._is_hurried = True

    def _on_call(self, call: Call, begun: set[str | None]) -> None:
        """Halt if the gateway has never answered: it is down or mistyped, and every job would fail."""
        begun.add(call.task)
        ours, theirs = http_url(self.upstream or ""), http_url(call.upstream or "")
        if call.origin == "upstream" and ours and theirs and same_origin(ours, theirs):
            self._reached |= call.fault != "unreachable"
            if not self._reached:
                text = f"The gateway at {ours.origin()} cannot be reached. Check it and its URL."
                self.halt(Notice(text, ("upstream",)))

    def watch(self) -> None:
        for work in self.active.copy():
            deadline = work.deadline
            self.halt(work.proxy.halt)
            if deadline is not None and time.monotonic() > deadline and not work.stop.is_set():
                work.timed_out = True
            if self.halted or work.timed_out:
                work.stop.set()
            if self._is_hurried:
                work.proxy.stop(0)

    def _rules(self, unit: Unit) -> Rules:
        """A cell keeps the presets that its first run had, even if a later release changes them."""
        setup, runs = self.study.runner.setup(unit.cell.arm), self.history.of([unit.identity])
        if not (runs and setup.presets):
            return setup.rules
        return parse_rules([*setup.own_rules, *runs[0].start.rules[-len(setup.presets) :]])

    @contextmanager
    def _working(
        self, arm: str, rules: Rules, resumes: str | None, timeout: float | None, **settings: Any
    ) -> Iterator[ActiveWork]:
        config = ProxyConfig(
            store=self.store,
            upstream=self.upstream,
            arm=arm,
            rules=rules,
            prices=self.study.prices,
            captures=self.study.runner.setup(arm).captures,
            without_memory=self.study.runner.setup(arm).without_memory,
            replay=resumes,
            on_miss="record" if resumes else "error",
            drain_s=ProxyConfig.timeout_s,  # a call that a halt cut short would be paid for again
            spell_setting="`{}`".format,
            **settings,
        )
        coupler = None if config.builds else self.coupler
        begun: set[str | None] = set()
        with (
            ExitStack() as afterwards,
            start_proxy(
                with_services(config, os.environ),
                self.budget,
                coupler,
                notify=self.notices.append,
                on_call=lambda call: self._on_call(call, begun),
            ) as proxy,
        ):
            work = ActiveWork(proxy, None if timeout is None else time.monotonic() + timeout, begun)
            self.active.add(work)
            afterwards.callback(self._retire, work)
            try:
                yield work
            finally:
                work.deadline = None
                self.halt(proxy.halt)
                if not self.halted:  # its runner has given up on any call that is left
                    proxy.stop(ProxyConfig.drain_s)

    def _retire(self, work: ActiveWork) -> None:
        self.active.discard(work)
        self.halt(work.proxy.halt)  # a call that was still in flight may have reached the cap
        if (summary := work.proxy.summary()).held and not work.stop.is_set():  # else we made it give up
            self.notices.append(Notice(f"{work.proxy.run}: {describe_held(summary)}"))

    def _given(self, work: ActiveWork, folder: Path) -> Work:
        return Work(proxy=work.proxy, stop=work.stop, folder=folder, notify=self.notices.append)

    def _warn(self, text: str) -> None:
        self.notices.append(Notice(f"Warning: {text}"))

    def memory(self, build: Build) -> BuiltMemory:
        """The build's memory: as it was saved, else made again from the tape, else built. May raise."""
        plan = self.study.plan
        identity = digest([build.arm, build.identity, plan.model, plan.upstream])
        if build.number and build.number > 1:  # the first is the one that a plan with no `builds` has
            identity = digest([identity, build.number])
        attempts = self.history.of([identity])
        finished = [run for run in attempts if run.ended_well]
        given_up = {run.root for run in attempts if run.contents.ends and not run.ended_well}
        usable = finished or [run for run in attempts if run.root not in given_up]
        resumes = usable[0].root if usable else None
        name = new_run_name(f"build-{build.arm}", {})
        memory = BuiltMemory(resumes or name, self.study.memories / (resumes or name))
        checksum = memory.folder.with_name(f"{memory.folder.name}.sha256")
        if checksum.exists() and memory.folder.is_dir():
            if finished and checksum.read_text().strip() == path_digest(memory.folder):
                return memory
            aside = memory.folder.rename(f"{memory.folder}.changed-{token_hex(3)}")
            self._warn(f"a memory is frozen, so it is restored from the tape. The edit is kept in {aside}.")
        checksum.unlink(missing_ok=True)
        shutil.rmtree(memory.folder, ignore_errors=True)
        memory.folder.mkdir(parents=True)
        labels = replace(self.labels, stage="build", identity=identity, scorer="").on_tape()
        rules = self.study.runner.setup(build.arm).rules
        with self._working(build.arm, rules, resumes, None, run=name, builds=True, labels=labels) as work:
            try:
                self.study.runner.build(build, self._given(work, memory.folder))
            except MemtollError as error:
                if error.notice.code == NOTHING_BUILT:
                    work.proxy.tape.append(RunEnd(run=name, exit_status=1))
                raise
        calls = job_calls(self.store.records(name), rules)
        if work.stop.is_set() or work.tape_failed or calls.cut_off:
            raise MemtollError(next(iter(calls.cut_off.values()), "it was stopped"))
        if finished and calls.paid:
            self._warn(
                f"the memory of {build.label} could not be restored from the tape alone. "
                f"{calls.paid} of its calls were paid for again, so it may differ from the one used before."
            )
        write_text(checksum, f"{path_digest(memory.folder)}\n")
        add_to_run(self.store, RunEnd(run=name, exit_status=0))
        return memory

    def job(self, unit: Unit, memory: BuiltMemory | None) -> JobResult:
        cell, plan = unit.cell.key, self.study.plan
        name = new_run_name(cell.arm, cell.factors)
        folder = self.study.output / "jobs" / name
        folder.mkdir(parents=True)
        labels = replace(
            self.labels,
            identity=unit.identity,
            trial=unit.trial,
            tasks=unit.tasks,
            memory=memory.run if memory else "",
            carries_over=unit.cell.carries,
            episodes=str(len(self.study.snapshot.tasks[self.labels.split]) * plan.trials),
            repeats=self.study.runner.setup(cell.arm).repeats or "",
            build=str(unit.build.number or "") if unit.build else "",
        )
        if labels.repeats == "orders":
            numbers = sequence_numbers(self.study, labels.split, unit.tasks, unit.cell.carries_within)
            labels = replace(labels, sequences=json.dumps(numbers))
        settings = {"run": name, "factors": cell.factors, "trial": unit.trial, "labels": labels.on_tape()}
        uses = (memory.run,) if memory else ()
        problem = None
        with self._working(
            cell.arm, self._rules(unit), unit.resumes, plan.timeout, uses=uses, **settings
        ) as work:
            work.tasks = unit.tasks
            job = Job(
                **vars(self._given(work, folder)),
                cell=cell,
                trial=unit.trial,
                split=self.labels.split,
                tasks=unit.tasks,
                owner=unit.owner,
                memory=memory.folder if memory else None,
                earlier=unit.earlier,
            )
            try:
                for outcome in self.study.runner.execute(job):
                    work.outcomes.append(outcome)
            except (MemtollError, OSError) as error:
                problem = explain(error)
        if not any(folder.iterdir()):
            folder.rmdir()
        kept, unfinished = vet(
            [] if work.tape_failed else work.outcomes,
            job_calls(self.store.records(name), work.proxy.config.rules),
            tasks=unit.tasks,
            planned=self.study.tasks(self.labels.split),
            rescored=unit.earlier,
            indivisible=unit.indivisible,
        )
        self._record(name, unit, kept)
        if not unfinished:
            return JobResult(unit, tuple(kept))
        if work.timed_out:
            problem = Notice(f"it passed the `timeout` of {plan.timeout:g} seconds")
        elif work.stop.is_set() or work.proxy.halted.is_set():
            problem = Notice("it was stopped")
        task, reason = next(iter(unfinished.items()))
        return JobResult(unit, tuple(kept), problem or Notice(f"the task {task!r}: {reason}"))

    def _record(self, run: str, unit: Unit, kept: list[Outcome]) -> None:
        if not kept:
            return
        attributes = self.study.kind.tasks(self.labels.split)
        outcomes = tuple(
            replace(
                outcome,
                trial=unit.trial,
                owner=unit.owner or outcome.owner,
                attributes={**outcome.attributes, **attributes[outcome.task]},
            )
            for outcome in kept
        )
        scoring = Scoring(
            run=run, arm=unit.cell.arm, factors=unit.cell.factors, outcomes=outcomes, source="study"
        )
        add_to_run(self.store, scoring)
