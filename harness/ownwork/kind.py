"""The `own-work` kind of study: the user's history and tasks, with built-in memories and scoring."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from duckdb import DuckDBPyConnection

from memtoll.analyzer.document.blocks import Section
from memtoll.harness import standin
from memtoll.harness.ownwork import memories, prompts
from memtoll.harness.ownwork.agents.gateway import Gateway, Model, connect
from memtoll.harness.ownwork.agents.program import CLAUDE_PRESET, Program
from memtoll.harness.ownwork.benchmarks.material import BENCHMARKS, read_benchmark
from memtoll.harness.ownwork.benchmarks.template import benchmark_files
from memtoll.harness.ownwork.demo.template import study_files
from memtoll.harness.ownwork.episodes import Episodes
from memtoll.harness.ownwork.inputs.material import Material, as_first_locked, overlaps, read_material
from memtoll.harness.ownwork.inputs.tasks import Query
from memtoll.harness.ownwork.memories.base import Context
from memtoll.harness.ownwork.memories.growing import GrowingMemory
from memtoll.harness.ownwork.memories.replies import replies_in, unread_warning
from memtoll.harness.ownwork.scoring.reasons import reasons_section
from memtoll.harness.ownwork.scoring.recall import recall_section
from memtoll.harness.ownwork.scoring.scorer import JUDGE, Scorer, check_scoring, user_functions
from memtoll.harness.ownwork.settings import BUDGET, STAND_IN, ModelSettings, OwnWorkPlan, budget_tokens
from memtoll.harness.ownwork.usercode import UserCode
from memtoll.harness.study.plan.fingerprints import CodeDigest, digest, path_digest, stated
from memtoll.harness.study.plan.kind import (
    ArmSetup,
    Build,
    Job,
    KindIdentity,
    Notify,
    RunningKind,
    TemplateOptions,
    Work,
)
from memtoll.harness.study.plan.lock_file import lock_path, read_lock
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.wrap.process import require_program
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.urls import http_url, is_loopback
from memtoll.proxy.rules import purposes
from memtoll.proxy.rules.load import load_rules, preset_text
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.store.records import Outcome

_NO_KEY = "no-key"  # the SDK insists on one, and local servers ignore it
_MADE_UP_PRICES = "The stand-in costs nothing. Any dollars shown for it come from illustrative prices."


class OwnWorkKind(RunningKind[OwnWorkPlan]):
    shape = OwnWorkPlan

    def __init__(self, plan: OwnWorkPlan, file: Path) -> None:
        super().__init__(plan, file)
        for name, arm in plan.arms.items():
            memories.check_arm(name, arm, plan.embedding_model)
        self.material = self._read_material()
        plain = plan.answers == "plain"
        check_scoring(plan.scoring, self.material, plain)
        tasks = (task for split in self.material.splits.values() for task in split.values())
        may_decline = any(key.expected is None for task in tasks for key in task.keys.values())
        self._prompts = prompts.load_prompts(
            {name: self.path(it) for name, it in plan.prompts.items()}, plain, may_decline
        )
        self._own_rules = load_rules(map(self.path, plan.rules))
        self._model = Model(str(plan.model), plan.parameters)
        self._program = (
            None if plan.agent.kind == "chat" else Program(plan.agent, self._model.name, file.parent)
        )
        self._functions = user_functions(plan.scoring, file.parent)
        self._memories = {
            name: memories.ArmMemory(arm, file.parent)
            for name, arm in plan.arms.items()
            if arm.memory != memories.NONE
        }
        self._owners = {task.id: task.owner for it in self.material.splits.values() for task in it.values()}

    def _read_material(self) -> Material:
        plan = self.plan
        if plan.benchmark:
            return read_benchmark(plan.benchmark, self.path(plan.benchmark.data), plan.seed)
        history, test = self.path(plan.history) if plan.history else None, self.path(str(plan.test))
        if history and self.file.resolve().is_relative_to(history.resolve()):
            raise InputError(
                f"{self.file} lies inside its own history, which would then take in the study's results. "
                "Move the study out of that folder."
            )
        dev = self.path(plan.dev) if plan.dev else None
        read = functools.partial(read_material, history, test, dev, plan.owner_column)
        return as_first_locked(read) if self._first_rules else read()

    @functools.cached_property
    def _first_rules(self) -> bool:
        """Whether release 0.1.0 locked the study."""
        lock = read_lock(lock_path(self.file))
        return lock is not None and lock.revisions[0].snapshot.aliases is None

    @classmethod
    def template(cls, template: str, options: TemplateOptions) -> dict[str, str]:
        return benchmark_files(template, options) if template in BENCHMARKS else study_files(options)

    def arms(self) -> Sequence[str]:
        return list(self.plan.arms)

    def tasks(self, split: Split) -> Mapping[str, Mapping[str, str]]:
        return {name: task.attributes for name, task in self.material.splits[split].items()}

    def _user_code(self) -> list[UserCode]:
        return [*filter(None, (it.user_code for it in self._memories.values())), *self._functions.values()]

    def user_code(self) -> Mapping[str, CodeDigest]:
        return {code.reference: code.digest for code in self._user_code()}

    def _agent_files(self) -> dict[str, str]:
        """The agent's own files. An interpreter installed elsewhere is not part of the plan."""
        files = self._program.files() if self._program else {}
        return {word: path_digest(path) for word, path in files.items() if not word.startswith(("/", "~"))}

    def inputs(self) -> Mapping[str, str]:
        plan = self.plan
        files = [plan.benchmark.data] if plan.benchmark else filter(None, (plan.history, plan.dev, plan.test))
        return {
            **{written: path_digest(self.path(written)) for written in files},
            **{f"the {name} prompt": digest(text) for name, text in self._prompts.items()},
            **self.code_hashes,
            **self._agent_files(),
        }

    def identity(self, cell: CellKey, split: Split) -> KindIdentity:
        plan = self.plan
        builds = {task: self.build_of(cell, task) for task in self.material.splits[split]}
        by_task = {task: build and build.identity for task, build in builds.items()}
        built = by_task if any(self._owners.values()) else next(iter(by_task.values()))
        return {
            "questions": sorted(
                (task.id, task.query, list(task.keys)) for task in self.material.splits[split].values()
            ),
            "prompt": [self._prompts["task"], plan.instructions],
            "agent": [plan.agent.kind, plan.agent.command, self._agent_files(), plan.parameters, plan.stream],
            "memory": [plan.arms[cell.arm], built],
            **({"feedback": self.scorer(split)} if plan.arms[cell.arm].feedback != "none" else {}),
        }

    def scorer(self, split: Split) -> KindIdentity:
        scoring = self.plan.scoring
        judged = any(rule.match == JUDGE for rule in (scoring, *scoring.fields.values()))
        return {
            "keys": {name: task.keys for name, task in self.material.splits[split].items()},
            "matches": [scoring, [self.code_hashes[name] for name in self._functions]],
            "judge": [self.plan.judge, self._prompts["judge"]] if judged else None,
        }

    def setup(self, arm: str) -> ArmSetup:
        presets = {"own-work": prompts.RULES}
        if self.plan.agent.kind == "claude":
            presets[CLAUDE_PRESET] = preset_text(CLAUDE_PRESET)
        plan, learns = self.plan, self.plan.arms[arm].learns
        rebuilt = plan.builds and arm in self._memories
        return ArmSetup(
            parse_rules([*self._own_rules.texts, *presets.values()]),
            list(presets),
            carries_over=learns,
            repeats="orders" if plan.orders and learns else "builds" if rebuilt else None,
        )

    def cautions(self) -> Sequence[str]:
        made_up = [_MADE_UP_PRICES] if self.plan.upstream == STAND_IN else []
        overlapping = () if self.plan.benchmark else overlaps(self.material)  # only one's own can be mended
        told = [
            f"After each task, the memory of {name} is told the expected answer."
            for name, arm in self.plan.arms.items()
            if arm.feedback == "expected"
        ]
        return [*self.material.notes, *overlapping, *told, *made_up]

    def describe(self, cell: CellKey, trial: int, tasks: Sequence[str]) -> str:
        agent = self._program.command()[0] if self._program else self._model.name
        return f"asks {agent}, with the memory {self.plan.arms[cell.arm].memory}"

    def check_ready(self) -> None:
        upstream = self.plan.upstream or os.environ.get("OPENAI_BASE_URL")
        if not upstream:
            raise InputError(
                f'{self.file} names no `upstream`. Give your gateway\'s base URL, or "{STAND_IN}" to try the '
                "study with no model."
            )
        if self._program:
            require_program(self._program.command(), None, os.environ)
        elif (url := http_url(upstream)) and not is_loopback(url.host or "") and self._api_key() == _NO_KEY:
            raise InputError(
                f"{self.plan.key_env} is not set. Put the key for {url.host} in it (any text, if that needs "
                "none), or name another variable as `key_env`."
            )
        for code in self._user_code():
            code.load()
        self.check_code()

    def check_code(self) -> None:
        for memory in self._memories.values():
            memory.check_class()

    @contextmanager
    def gateway(self, notify: Notify) -> Iterator[str | None]:
        with standin.serve() if self.plan.upstream == STAND_IN else super().gateway(notify) as upstream:
            yield upstream

    def owner_of(self, task: str) -> str | None:
        return self._owners[task]

    def build_of(self, cell: CellKey, task: str) -> Build | None:
        return self._builds.get((cell.arm, self._owners[task]))

    @functools.cached_property
    def _builds(self) -> dict[tuple[str, str | None], Build]:
        """By arm and owner. No budget shapes a memory, so an arm's cells share one."""
        builds = {}
        for owner, records in self.material.histories.items():
            history = digest([owner, records] if owner else records)
            for arm, memory in self._memories.items():
                builds[arm, owner] = Build(arm, digest(self._build_identity(memory, history)), owner)
        return builds

    def _build_identity(self, memory: memories.ArmMemory, history: str) -> KindIdentity:
        settings = {k: v for k, v in stated(memory.arm).items() if k not in memories.RECALL_OPTIONS}
        needs, texts = memory.needs, [self._prompts[name] for name in memory.needs.prompts]
        return {
            "memory": [history, settings, self.code_hashes.get(memory.arm.memory)],
            "builder": [self.plan.builder, texts] if needs.builder or texts else None,
            "embeddings": self.plan.embedding_model if needs.embeddings else None,
        }

    def build(self, build: Build, work: Work) -> None:
        memory = self._memories[build.arm]
        history = self.material.histories[build.owner]
        with self._connect(work, build.owner) as gateway:
            memory.build(self._context(memory, gateway, work.folder, (), None), history)
        if (replies := replies_in(work.folder))["unread"]:
            work.notify(unread_warning(build, replies))

    def execute(self, job: Job) -> Iterator[Outcome]:
        memory, folder = self._memories.get(job.cell.arm), job.memory
        stored = memories.read_stored(folder) if folder else ()
        budget = job.cell.factors.get(BUDGET)
        with self._connect(job, job.owner) as gateway:
            growing = None
            if memory and folder and memory.arm.learns:
                context = functools.partial(self._context, memory, gateway)
                growing = GrowingMemory(memory, folder, job.folder / "memory", context)

            def recall(query: Query, task: str) -> Sequence[str]:
                if not (memory and folder):
                    return ()
                return memory.recall(self._context(memory, gateway, folder, stored, task), query)

            def ask_judge(prompt: str, task: str) -> str:
                return gateway.chat(self._model_of(self.plan.judge), prompt, purposes.JUDGE, task)

            episodes = Episodes(
                template=self._prompts["task"],
                instructions=self.plan.instructions,
                budget=budget_tokens(budget) if budget else None,
                history={record.id: record for record in self.material.histories[job.owner]},
                stored=stored,
                recall=growing.recall if growing else recall,
                growing=growing,
                ask=self._agent(job, gateway),
                scorer=Scorer(
                    self.plan.scoring, self._functions, self._prompts["judge"], ask_judge, self._first_rules
                ),
            )
            yield from episodes.run(job, self.material.splits[job.split])

    @classmethod
    def sections(cls, db: DuckDBPyConnection) -> Sequence[Section]:
        return list(filter(None, (recall_section(db), reasons_section(db))))

    def _api_key(self) -> str:
        key = "" if self.plan.upstream == STAND_IN else os.environ.get(self.plan.key_env, "")
        return key.strip() or _NO_KEY

    def _connect(self, work: Work, owner: str | None) -> AbstractContextManager[Gateway]:
        plan = self.plan
        return connect(work.proxy.url, self._api_key(), plan.stream, plan.agent.timeout, work.stop, owner)

    def _model_of(self, settings: ModelSettings) -> Model:
        return Model(settings.model or self._model.name, settings.parameters)

    def _context(
        self,
        memory: memories.ArmMemory,
        gateway: Gateway,
        folder: Path,
        stored: tuple[str, ...],
        task: str | None,
        is_learning: bool = False,
    ) -> Context:
        needs = memory.needs
        return Context(
            folder=folder,
            stored=stored,
            is_learning=is_learning,
            _gateway=gateway,
            _builder=self._model_of(self.plan.builder) if needs.builder else None,
            _embedding_model=self.plan.embedding_model if needs.embeddings else None,
            _prompts=self._prompts
            if memory.user_code
            else {name: self._prompts[name] for name in needs.prompts},
            _task=task,
        )

    def _agent(self, job: Job, gateway: Gateway) -> Callable[[str, str], str]:
        if program := self._program:
            return lambda prompt, task: program.answer(prompt, task, job, self._api_key())
        return lambda prompt, task: gateway.chat(self._model, prompt, purposes.TASK, task)


KIND = OwnWorkKind
