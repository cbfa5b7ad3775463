"""The kind of study whose arms are commands: any runner, unmodified, that writes a file of results."""

import functools
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from memtoll.analyzer.results.read import read_results
from memtoll.analyzer.tables.values import cell_text
from memtoll.harness.study.kinds.evomembench import evomembench_files
from memtoll.harness.study.kinds.results import pattern_under
from memtoll.harness.study.kinds.runner import SCRATCH, SELECTORS, Invocation, Runner, several
from memtoll.harness.study.kinds.tasklists import TaskList, Tasks, listed, read_task_list, with_attributes
from memtoll.harness.study.kinds.templates import filled_template
from memtoll.harness.study.plan import placeholders
from memtoll.harness.study.plan.fingerprints import path_digest
from memtoll.harness.study.plan.kind import (
    ArmSetup,
    Job,
    KindIdentity,
    Notify,
    RunningKind,
    TemplateOptions,
)
from memtoll.harness.study.plan.schema import Name, Plan, Split, as_texts
from memtoll.harness.wrap import run_wrapped
from memtoll.harness.wrap.process import require_program
from memtoll.harness.wrap.results import ResultWatch
from memtoll.harness.wrap.summary import run_warnings
from memtoll.harness.wrap.variables import default_upstream
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError, MemtollError, Notice
from memtoll.proxy.rules.load import load_rules
from memtoll.proxy.server.config import parse_captures
from memtoll.proxy.server.tag_parser import url_prefix
from memtoll.proxy.store.records import Outcome

_LOG_TAIL_BYTES = 400


class CommandsPlan(Plan, frozen=True, kw_only=True):
    tasks: Name | tuple[str | int, ...]
    dev_tasks: Name | tuple[str | int, ...] = ()
    attributes: Name | None = None
    runner: Runner = Runner()
    arms: dict[Name, Runner]


class CommandsKind(RunningKind[CommandsPlan]):
    shape = CommandsPlan

    def __init__(self, plan: CommandsPlan, file: Path) -> None:
        super().__init__(plan, file)
        self._digest = functools.cache(path_digest)
        self._runners = {arm: own.over(plan.runner) for arm, own in plan.arms.items()}
        for cell in self.cells():
            if not (cwd := self._cwd(cell)).is_dir():
                raise InputError(f"{file}: there is no folder {cwd} for {cell.arm} to run in. Check `cwd`.")
        self._rules = {
            arm: load_rules(map(self.path, several(runner.rules)), several(runner.preset))
            for arm, runner in self._runners.items()
        }
        self._lists: dict[Split, TaskList] = {split: self._task_list(split) for split in ("test", "dev")}
        if both := self._lists["test"].tasks.keys() & self._lists["dev"].tasks.keys():
            raise InputError(
                f"{file}: the task {min(both)!r} is in both `tasks` and `dev_tasks`. Keep it in one."
            )
        joined = any("tasks" in self._invocation(cell).used for cell in self.cells())
        with_comma = [task for each in self._lists.values() for task in each.tasks if "," in task]
        if joined and with_comma:
            raise InputError(
                f"{file}: {{tasks}} joins ids by commas, and {with_comma[0]!r} has one. Use {{tasks_file}}."
            )
        for arm in plan.arms if plan.orders else ():
            setup = self.setup(arm)
            if not setup.selects_tasks and (arm != plan.baseline or setup.carries_over):
                raise InputError(
                    f"{file}: with `orders`, the arm {arm!r} must be told the order of its tasks. "
                    "Put {tasks}, {tasks_file} or {task} in its command."
                )

    @classmethod
    def template(cls, template: str, options: TemplateOptions) -> dict[str, str]:
        if template == "starter":
            return filled_template(template, name=options.name, model=options.model or "my-model")
        return evomembench_files(template, options)

    def _invocation(self, cell: CellKey) -> Invocation:
        return Invocation.of(self._runners[cell.arm], self.plan, cell, f"{self.file}, at arms.{cell.arm}")

    def _cwd(self, cell: CellKey) -> Path:
        invocation = self._invocation(cell)
        return self.path(invocation.filled(invocation.runner.cwd or "."))

    def _task_file(self, split: Split) -> str | None:
        given = self.plan.tasks if split == "test" else self.plan.dev_tasks
        if not isinstance(given, str):
            return None
        values = as_texts(self.plan.runner.values)
        placeholders.require_known([given], values, f"{self.file}, at tasks")
        return placeholders.fill(given, values)

    def _task_list(self, split: Split) -> TaskList:
        if written := self._task_file(split):
            return read_task_list(self.path(written))
        return listed(self.plan.tasks if split == "test" else self.plan.dev_tasks, str(self.file))

    def arms(self) -> Sequence[str]:
        return list(self.plan.arms)

    def tasks(self, split: Split) -> Tasks:
        side_file = self.path(self.plan.attributes) if self.plan.attributes else None
        return with_attributes(self._lists[split].tasks, side_file)

    def _inputs_of(self, cell: CellKey) -> dict[str, str]:
        invocation = self._invocation(cell)
        data = {
            written: self.path(written) for written in map(invocation.filled, invocation.runner.data or ())
        }
        scripts = dict(invocation.scripts(self._cwd(cell), self.file.parent))
        return {written: self._digest(path) for written, path in (scripts | data).items()}

    def inputs(self) -> Mapping[str, str]:
        files = filter(None, [self._task_file("test"), self._task_file("dev"), self.plan.attributes])
        found = {written: self._digest(self.path(written)) for written in files}
        return found | {
            label: value for cell in self.cells() for label, value in self._inputs_of(cell).items()
        }

    def identity(self, cell: CellKey, split: Split) -> KindIdentity:
        invocation = self._invocation(cell)
        runner, table = invocation.runner, self._lists[split].holds_data and self._task_file(split)
        return {
            "command": invocation.command(),
            "env": invocation.env(),
            "cwd": invocation.filled(runner.cwd or "."),
            "inputs": self._inputs_of(cell),
            "tasks": self._digest(self.path(table)) if table else None,
            "capture": [runner.capture or (), bool(runner.intercept), runner.hook is not False],
            **({"without_memory": True} if runner.without_memory else {}),  # so that older hashes stay
        }

    def scorer(self, split: Split) -> KindIdentity:
        # A set, so that one more arm that is read like the others is no change.
        ways = {
            (it.results or "", it.task_column or "", it.score_column or "") for it in self._runners.values()
        }
        return sorted(ways)

    def setup(self, arm: str) -> ArmSetup:
        runner = self._runners[arm]
        return ArmSetup(
            rules=self._rules[arm],
            presets=several(runner.preset),
            captures=parse_captures(runner.capture or ()),
            without_memory=bool(runner.without_memory),
            carries_over=bool(runner.carries_over),
            carries_within=runner.carries_over if isinstance(runner.carries_over, str) else None,
            selects_tasks=bool(self._invocation(CellKey(arm, self.plan.levels()[0])).used & SELECTORS),
            repeats="orders" if self.plan.orders else "builds" if self.plan.builds else None,
            builds_itself=bool(self.plan.builds),
        )

    def checkouts(self, cell: CellKey) -> Mapping[str, Path]:
        invocation = self._invocation(cell)
        cwd = self._cwd(cell)
        scripts = invocation.scripts(cwd, self.file.parent)
        elsewhere = {f"the folder of {written}": path.parent for written, path in scripts}
        folders = {
            label: it for label, it in elsewhere.items() if not it.resolve().is_relative_to(cwd.resolve())
        }
        return {invocation.filled(invocation.runner.cwd or "."): cwd, **folders}

    def parallel(self) -> int:
        apart = all("out" in placeholders.names_in([it.results or ""]) for it in self._runners.values())
        return self.plan.parallel if apart else 1  # else one job could read another's results

    def cautions(self) -> Iterator[str]:
        for arm in self.arms():
            used = self._invocation(CellKey(arm, self.plan.levels()[0])).used
            unused = [
                name for name, values in self.plan.factors.items() if len(values) > 1 and name not in used
            ]
            if unused and arm != self.plan.baseline:
                yield f"The command of {arm} is never told {', '.join(unused)}, so its cells are alike."
            repeats = self.setup(arm).repeats
            if repeats and arm != self.plan.baseline and not used & {"out", "trial", SCRATCH}:
                yield (
                    f"The command of {arm} is given no folder of its own, so its {repeats} may not start "
                    "from an empty memory. Have it keep its memory in {scratch}."
                )

    def describe(self, cell: CellKey, trial: int, tasks: Sequence[str]) -> str:
        shown = tasks if len(tasks) <= 3 else [*tasks[:2], "..."]
        job = {"trial": str(trial), "tasks": ",".join(shown), "here": str(self.file.parent)}
        return shlex.join(self._invocation(cell).command(job, shown))

    def check_ready(self) -> None:
        for cell in self.cells():
            invocation = self._invocation(cell)
            job = {"here": str(self.file.parent)}
            environment = {**os.environ, **invocation.env(job)}
            require_program(invocation.command(job), self._cwd(cell), environment)
            for name in invocation.runner.needs_env or ():
                if not environment.get(name):
                    raise InputError(
                        f"The arm {cell.arm} needs the environment variable {name}. Set it first."
                    )

    @contextmanager
    def gateway(self, notify: Notify) -> Iterator[str | None]:
        found = {
            default_upstream(rules, os.environ) for rules in self._rules.values() if not self.plan.upstream
        }
        own_routes = any(
            it.captures or it.rules.route or it.rules.capture_variables for it in map(self.setup, self.arms())
        )
        usual = found.pop() if len(found) == 1 else None
        if usual:
            notify(Notice(f"The plan names no upstream, so calls go where {usual[0]} points."))
        elif not self.plan.upstream and not own_routes:
            raise InputError(f"{self.file} names no `upstream`. Give your gateway's base URL there.")
        yield usual[1] if usual else self.plan.upstream

    def execute(self, job: Job) -> Iterator[Outcome]:
        if "task" not in self._invocation(job.cell).used:
            yield from self._run(job, job.tasks, job.folder, {})
            return
        failures = []
        for number, task in enumerate(job.tasks, 1):
            if not job.stop.is_set():
                try:
                    yield from self._run(job, [task], job.folder / str(number), {"task": task})
                except MemtollError as error:
                    failures.append(error)
        if failures:
            raise failures[0]

    def _run(
        self, job: Job, tasks: Sequence[str], folder: Path, tags: Mapping[str, str]
    ) -> Iterator[Outcome]:
        invocation, cwd = self._invocation(job.cell), self._cwd(job.cell)
        runner, out, log = invocation.runner, folder / "out", folder / "log.txt"
        out.mkdir(parents=True)
        (folder / "tasks.txt").write_text("".join(f"{task}\n" for task in tasks), encoding="utf-8")
        values = {
            **tags,
            "tasks": ",".join(tasks),
            "tasks_file": str(folder / "tasks.txt"),
            "trial": str(job.trial),
            "out": str(out),
            "here": str(self.file.parent),
            "base_url": f"{job.proxy.url}{url_prefix(tags)}/v1",
        }
        if SCRATCH not in invocation.values:
            values[SCRATCH] = str(job.folder / SCRATCH)
            if SCRATCH in invocation.used:
                (job.folder / SCRATCH).mkdir(exist_ok=True)
        written = runner.results or ""
        if written.startswith("{out}/"):
            pattern = pattern_under(out, invocation.filled(written.removeprefix("{out}/"), values))
        else:
            pattern = pattern_under(self.file.parent, invocation.filled(written, values))
        watch = ResultWatch([pattern])
        ended = run_wrapped(
            invocation.command(values, tasks),
            job.proxy,
            cwd=cwd,
            env=invocation.env(values),
            log=log,
            tags=tags,
            stop=job.stop,
            intercept=bool(runner.intercept),
            hook=runner.hook is not False,
        )
        if ended.stopped:
            return  # a runner that is told to stop may write its open tasks down as failures
        if ended.journal.uncaptured or (tasks[0] == job.tasks[0] and ended.exit_status == 0):
            hook = runner.hook is not False
            for notice in run_warnings(job.proxy, job.proxy.summary(), ended, hook=hook, in_study=True):
                job.notify(Notice(f"Warning: {notice.text}", notice.settings))
        if not (fresh := watch.written()):
            raise MemtollError(f"the command wrote no {pattern}. {_ending(ended.exit_status, log)}")
        results = read_results(fresh, runner.task_column, runner.score_column)
        for text in results.notes:
            job.notify(Notice(f"Warning: {text}"))
        spelled = {cell_text(task): task for task in tasks}  # a results file's ids are read normalised
        outcomes = [replace(it, task=spelled.get(it.task, it.task)) for it in results.outcomes]
        found = [outcome.task for outcome in outcomes]
        if len(set(found)) < len(found):
            raise MemtollError(f"{pattern} holds several trials. Let the command run one, and set `trials`.")
        yield from outcomes
        if lacking := set(tasks) - set(found):
            raise MemtollError(
                f"{pattern} lacks {len(lacking)} of its {len(tasks)} tasks, such as {min(lacking)!r}. "
                + _ending(ended.exit_status, log)
            )


def _ending(exit_status: int, log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_TAIL_BYTES, 0))
        last = file.read().decode(errors="replace").strip().rpartition("\n")[2]
    said = f", saying: {last}" if last else ""
    return f"It ended with status {exit_status}{said}. Its output is in {log}"


KIND = CommandsKind
