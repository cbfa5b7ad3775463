"""Doing one build or one job: its proxy, its place on the tape, and the outcomes that stand."""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from memtoll.analyzer.cli import note
from memtoll.harness.study.plan.fingerprints import digest, path_digest
from memtoll.harness.study.plan.history import Labels, StudyHistory
from memtoll.harness.study.plan.kind import Build, Job, Work
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.run.schedule import Assignment
from memtoll.harness.study.run.vetting import job_calls, vet
from memtoll.harness.wrap.variables import with_services
from memtoll.proxy.common.cell import new_run_name
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.common.files import write_text
from memtoll.proxy.common.ids import new_id
from memtoll.proxy.common.urls import http_url, same_origin
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.coupling import Coupler
from memtoll.proxy.server.start import RunningProxy, start_proxy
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
    assignment: Assignment
    kept: tuple[Outcome, ...] = ()
    problem: str | None = None
    """Why some of its tasks are unfinished."""


@dataclass(eq=False)
class ActiveWork:
    """A build or a job under way."""

    proxy: RunningProxy
    deadline: float | None
    begun: set[str | None]
    stop: threading.Event = field(default_factory=threading.Event)
    timed_out: bool = False
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def progress(self) -> int:
        """About how many tasks are done. A command tells nothing before its end, but its calls do."""
        return max(len(self.outcomes), len(self.begun - {None}) - 1)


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
    halt_reason: str | None = None
    """Once set, nothing more starts, and what is under way is stopped."""
    active: set[ActiveWork] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    """What its proxies had to tell the user."""
    _reached: bool = False

    def halt(self, reason: str | None) -> None:
        self.halt_reason = self.halt_reason or reason

    def _see(self, call: Call, begun: set[str | None]) -> None:
        """A gateway that has never answered is down or mistyped, which every other job would find too."""
        begun.add(call.task)
        ours, theirs = http_url(self.upstream or ""), http_url(call.upstream or "")
        if call.origin == "upstream" and ours and theirs and same_origin(ours, theirs):
            self._reached |= call.fault != "unreachable"
            if not self._reached:
                self.halt(f"The gateway at {ours.origin()} cannot be reached. Check it, and `upstream`.")

    def watch(self) -> None:
        for work in self.active.copy():
            self.halt(work.proxy.halt.text if work.proxy.halt else None)
            if work.deadline is not None and time.monotonic() > work.deadline and not work.stop.is_set():
                work.timed_out = True
            if self.halt_reason or work.timed_out:
                work.stop.set()

    @contextmanager
    def _working(
        self, arm: str, resumes: str | None, timeout: float | None, **settings: Any
    ) -> Iterator[ActiveWork]:
        kind = self.study.kind
        config = ProxyConfig(
            store=self.store,
            upstream=self.upstream,
            arm=arm,
            rules=kind.rules(arm),
            prices=self.study.prices,
            captures=kind.captures(arm),
            replay=resumes,
            on_miss="record" if resumes else "error",
            **settings,
        )
        coupler = None if config.builds else self.coupler
        begun: set[str | None] = set()
        with start_proxy(
            with_services(config, os.environ),
            self.budget,
            coupler,
            notify=lambda notice: self.notices.append(notice.text),
            on_call=lambda call: self._see(call, begun),
        ) as proxy:
            work = ActiveWork(proxy, None if timeout is None else time.monotonic() + timeout, begun)
            self.active.add(work)
            try:
                yield work
            finally:
                self.active.discard(work)
                self.halt(proxy.halt.text if proxy.halt else None)
        self.halt(
            proxy.halt.text if proxy.halt else None
        )  # a call that was still in flight may have reached the cap

    def memory(self, build: Build) -> BuiltMemory:
        """The build's memory: as it was saved, else made again from the tape, else built. May raise."""
        plan = self.study.plan
        identity = digest([build.arm, build.identity, plan.model, plan.upstream])
        attempts = self.history.of([identity])
        finished = [run for run in attempts if run.ended_well]
        resumes = (finished or attempts)[0].root if attempts else None
        name = new_run_name(f"build-{build.arm}", {})
        memory = BuiltMemory(resumes or name, self.study.memories / (resumes or name))
        seal = memory.folder.with_name(f"{memory.folder.name}.sha256")
        if seal.exists() and memory.folder.is_dir():
            if finished and seal.read_text().strip() == path_digest(memory.folder):
                return memory
            aside = memory.folder.rename(f"{memory.folder}.changed-{new_id()[:6]}")
            note(
                f"Warning: a memory is frozen, so it is restored from the tape. "
                f"The changed one is now {aside}."
            )
        seal.unlink(missing_ok=True)
        shutil.rmtree(memory.folder, ignore_errors=True)
        memory.folder.mkdir(parents=True)
        labels = replace(self.labels, stage="build", identity=identity, scorer="").on_tape()
        with self._working(build.arm, resumes, None, run=name, builds=True, labels=labels) as work:
            self.study.kind.build(build, Work(proxy=work.proxy, stop=work.stop, folder=memory.folder))
        traffic = job_calls(self.store.records(name))
        if work.stop.is_set() or traffic.cut_off:
            raise MemtollError(next(iter(traffic.cut_off.values()), "it was stopped"))
        if finished and traffic.paid:
            note(
                f"Warning: the memory of {build.arm} could not be restored from the tape alone. "
                f"{traffic.paid} of its calls were paid for again, so it may differ from the one used before."
            )
        write_text(seal, f"{path_digest(memory.folder)}\n")
        add_to_run(self.store, RunEnd(run=name, exit_status=0))
        return memory

    def job(self, assignment: Assignment, memory: BuiltMemory | None) -> JobResult:
        unit, cell, plan = assignment.unit, assignment.unit.cell.name, self.study.plan
        name = new_run_name(cell.arm, cell.factors)
        folder = self.study.output / "jobs" / name
        folder.mkdir(parents=True)
        labels = replace(
            self.labels,
            identity=unit.identity,
            trial=unit.trial,
            tasks=assignment.tasks,
            memory=memory.run if memory else "",
        )
        settings = {"run": name, "factors": cell.factors, "trial": unit.trial, "labels": labels.on_tape()}
        uses = (memory.run,) if memory else ()
        problem = None
        with self._working(cell.arm, assignment.resumes, plan.timeout, uses=uses, **settings) as work:
            job = Job(
                proxy=work.proxy,
                stop=work.stop,
                folder=folder,
                cell=cell,
                trial=unit.trial,
                split=self.labels.split,
                tasks=assignment.tasks,
                memory=memory.folder if memory else None,
                earlier=assignment.earlier,
            )
            try:
                for outcome in self.study.kind.execute(job):
                    work.outcomes.append(outcome)
            except (MemtollError, OSError) as error:
                problem = str(error)
        if not any(folder.iterdir()):
            folder.rmdir()
        kept, unfinished = vet(
            work.outcomes,
            job_calls(self.store.records(name)),
            tasks=assignment.tasks,
            rescored=assignment.earlier,
            indivisible=unit.indivisible,
        )
        self._record(name, assignment, kept)
        if not unfinished:
            return JobResult(assignment, tuple(kept))
        if work.timed_out:
            problem = f"it passed the `timeout` of {plan.timeout:g} seconds"
        elif work.stop.is_set() or work.proxy.halted.is_set():
            problem = "it was stopped"
        task, reason = next(iter(unfinished.items()))
        return JobResult(assignment, tuple(kept), problem or f"the task {task!r}: {reason}")

    def _record(self, run: str, assignment: Assignment, kept: list[Outcome]) -> None:
        if not kept:
            return
        unit, attributes = assignment.unit, self.study.kind.tasks(self.labels.split)
        outcomes = tuple(
            replace(outcome, trial=unit.trial, attributes={**outcome.attributes, **attributes[outcome.task]})
            for outcome in kept
        )
        scoring = Scoring(
            run=run, arm=unit.cell.arm, factors=unit.cell.factors, outcomes=outcomes, source="study"
        )
        add_to_run(self.store, scoring)
