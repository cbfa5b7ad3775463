"""Kinds of study: an `ImportingKind` reads existing results, and a `RunningKind` runs tasks.

A kind says what to run and how. The study decides when, and owns the lock, the proxies, the cap, resuming,
sharding, the tape's outcomes, the report and the bundle.

Invariants:
- An episode is reused only while its cell's `identity` stays the same, so that must cover everything that
  shapes the cell's calls. The study adds the kind, arm, factors, `model`, `upstream` and rules itself.
- A kind keeps no progress. An unfinished job is simply executed again, and its proxy answers the calls that
  were completed before from the tape. Requests must therefore not depend on the clock or on chance.
- Jobs are executed from several threads at once.
"""

import importlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from duckdb import DuckDBPyConnection

from memtoll.analyzer.document.blocks import Section
from memtoll.analyzer.report.options import Repeats
from memtoll.harness.study.plan.fingerprints import CodeDigest
from memtoll.harness.study.plan.schema import Plan, Split
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.rules import Rules
from memtoll.proxy.server.start import RunningProxy
from memtoll.proxy.store.records import Outcome

P = TypeVar("P", bound=Plan)

KindIdentity = Mapping[str, object] | Sequence[object]
"""Settings and hashes of inputs, as plain data or structs, for `fingerprints.digest`."""
Notify = Callable[[Notice], None]

KINDS = {
    "commands": "memtoll.harness.study.kinds.command",
    "results": "memtoll.harness.study.kinds.results",
    "own-work": "memtoll.harness.ownwork.kind",
}
"""The value of `kind` in the file, and the module that holds its class as `KIND`."""

TEMPLATES = {
    "starter": ("commands", {"model"}),
    "evomembench": ("commands", {"model", "upstream", "checkout", "python"}),
    "evomembench-tool": ("commands", {"model", "upstream", "checkout", "python"}),
    "evomembench-know": ("commands", {"model", "upstream", "checkout", "python", "data"}),
    "results": ("results", set()),
    "own-work": ("own-work", {"model", "upstream", "language", "size", "seed", "history", "tasks", "dev"}),
    "locomo": ("own-work", {"model", "upstream", "seed", "data", "sample"}),
    "longmemeval": ("own-work", {"model", "upstream", "seed", "data", "sample"}),
}
"""Each template of `study init`, the kind that writes it, and the `TemplateOptions` that it takes."""

UNSET = "CHANGE-ME"
"""What a template writes for a value that only the user knows. A plan that still holds one is refused."""


def kind_named(name: str) -> "type[Kind[Any]]":
    kind: type[Kind[Any]] = importlib.import_module(KINDS[name]).KIND
    return kind


@dataclass(frozen=True)
class TemplateOptions:
    """What the user gave to `study init`. None is not given."""

    name: str
    """For the plan's `name`."""
    folder: Path = Path()
    model: str | None = None
    upstream: str | None = None
    checkout: Path | None = None
    python: str | None = None
    language: str | None = None
    size: int | None = None
    seed: int | None = None
    history: str | None = None
    tasks: str | None = None
    dev: str | None = None
    data: str | None = None
    """`history`, `tasks`, `dev` and `data` are the user's files, relative to `folder`."""
    sample: int | None = None


@dataclass(frozen=True)
class ArmSetup:
    """How an arm's calls are recorded, and how its tasks may be divided."""

    rules: Rules = field(default_factory=Rules)
    presets: Sequence[str] = ()
    """The names of the last of `rules.texts`, which are memtoll's own."""
    captures: Mapping[str, str | None] = field(default_factory=dict)
    without_memory: bool = False
    """The proxy takes memory out of its task calls."""
    carries_over: bool = False
    """One task's memory reaches the next, so the tasks run together and in order."""
    carries_within: str | None = None
    """The task attribute at each of whose values that memory starts empty."""
    selects_tasks: bool = True
    """The arm can be told to run only some tasks."""
    repeats: Repeats | None = None
    """What is new in each of its trials: the order of its tasks, or the build of its memory."""
    builds_itself: bool = False
    """Each job builds the memory that it uses, so one build's tasks run together."""

    @property
    def own_rules(self) -> tuple[str, ...]:
        """The texts of the user's rules files."""
        return self.rules.texts[: len(self.rules.texts) - len(self.presets)]

    @property
    def indivisible(self) -> bool:
        return self.carries_over or self.builds_itself or self.repeats == "orders" or not self.selects_tasks


NOTHING_BUILT = "nothing_built"
"""The code of an error from a build whose calls gave nothing of use. The next attempt reuses none."""


@dataclass(frozen=True)
class Build:
    """A memory that is built once, before any task, and then frozen. Equal builds are one build."""

    arm: str
    identity: str
    """A hash of all that shapes the memory (`fingerprints.digest`). The study adds `model` and `upstream`."""
    owner: str | None = None
    number: int | None = None
    """Which of the plan's `builds` it is. The study sets this."""

    @property
    def label(self) -> str:
        owner = f", owner {self.owner}" if self.owner else ""
        return f"{self.arm}{owner}, build {self.number}" if self.number else f"{self.arm}{owner}"


@dataclass(frozen=True, kw_only=True)
class Work:
    """What a build and a job are both given."""

    proxy: RunningProxy
    """Already set to the arm, factors and trial. Calls need only their task and purpose."""
    stop: threading.Event
    """Set on Ctrl-C, at the time limit, and when the proxy halts. Start nothing new, and return soon."""
    folder: Path
    """Empty, and this work's own. A build saves its memory here, in a form that the user can read."""
    notify: Notify


@dataclass(frozen=True, kw_only=True)
class Job(Work):
    """One trial of some of a cell's tasks."""

    cell: CellKey
    trial: int
    split: Split
    tasks: tuple[str, ...]
    owner: str | None = None
    """That of all these tasks."""
    memory: Path | None = None
    """The folder that the build of these tasks filled."""
    earlier: Mapping[str, Outcome] = field(default_factory=dict)
    """The tasks' outcomes under another scorer, if any. Scoring their `detail` again needs no task call."""


class Kind(ABC, Generic[P]):
    shape: ClassVar[type[Plan]]
    """The subclass of `Plan` that the file is read as."""

    def __init__(self, plan: P, file: Path) -> None:
        """Check what the shape cannot, raising `InputError`. Call no model and write nothing."""
        self.plan = plan
        self.file = file

    def cells(self) -> list[CellKey]:
        return [CellKey(arm, level) for arm in self.arms() for level in self.plan.levels()]

    def path(self, written: str) -> Path:
        """A path from the file, which is relative to the file."""
        return self.file.parent / os.path.expanduser(written)

    @classmethod
    @abstractmethod
    def template(cls, template: str, options: TemplateOptions) -> dict[str, str]:
        """The text of each file that `study init` writes, by relative path. One is `study.toml`."""

    @abstractmethod
    def arms(self) -> Sequence[str]:
        """Every arm, the baseline among them."""

    @abstractmethod
    def tasks(self, split: Split) -> Mapping[str, Mapping[str, str]]:
        """Each task's id and attributes (such as `group`), in order. Empty if there is no such split.

        The study adds the attributes to the outcomes. No id is in both splits.
        """

    @abstractmethod
    def inputs(self) -> Mapping[str, str]:
        """A hash of each thing outside the file that the lock freezes, under a label such as its path as
        written: data, prompts, the user's code. See `fingerprints`."""

    @abstractmethod
    def identity(self, cell: CellKey, split: Split) -> KindIdentity:
        """All that shapes the cell's calls on that split."""

    def cautions(self) -> Iterable[str]:
        """Sentences for the user and the report, such as that the test tasks overlap the history."""
        return ()

    @classmethod
    def sections(cls, db: DuckDBPyConnection) -> Sequence[Section]:
        """More sections for the report. `verify` remakes them with no study file and no `messages`."""
        return ()


class ImportingKind(Kind[P]):
    @abstractmethod
    def outcomes(self, cell: CellKey) -> tuple[Outcome, ...]:
        """The cell's existing results."""

    @abstractmethod
    def notices(self) -> Iterable[Notice]:
        """What was skipped or guessed in reading them."""


class RunningKind(Kind[P]):
    code_hashes: Mapping[str, str]
    """The hash to use for each of `user_code`. The study sets it before it asks for an input or identity."""

    def user_code(self) -> Mapping[str, CodeDigest]:
        """The user's Python that the kind imports, by name."""
        return {}

    def scorer(self, split: Split) -> KindIdentity | None:
        """All that shapes only the scores. When it changes, jobs come with `earlier`."""
        return None

    def setup(self, arm: str) -> ArmSetup:
        return ArmSetup()

    def checkouts(self, cell: CellKey) -> Mapping[str, Path]:
        """Folders of code whose git commit and dirty state the lock records, by label."""
        return {}

    def parallel(self) -> int:
        """How many jobs may run at once."""
        return self.plan.parallel

    def describe(self, cell: CellKey, trial: int, tasks: Sequence[str]) -> str:
        """What a job would do, for `--dry-run`."""
        return ""

    def check_code(self) -> None:
        """Raise `InputError` if the plan does not fit the user's code. A lock asks this first."""

    def check_ready(self) -> None:
        """Raise `InputError` if something that a run needs, such as a program or a key, is missing."""

    @contextmanager
    def gateway(self, notify: Notify) -> Iterator[str | None]:
        """The proxies' upstream, for as long as the study runs. A kind may serve a stand-in model here."""
        yield self.plan.upstream or os.environ.get("OPENAI_BASE_URL") or None

    def owner_of(self, task: str) -> str | None:
        """Whose memory the task uses. A job has one owner's tasks, and an owner's work runs in one shard."""
        return None

    def build_of(self, cell: CellKey, task: str) -> Build | None:
        """The memory that the task needs first. All the work that needs one build runs in one shard."""
        return None

    def build(self, build: Build, work: Work) -> None:
        """Fill `work.folder`, or raise `MemtollError`. Once `work.stop` is set, the result is discarded."""
        raise NotImplementedError

    @abstractmethod
    def execute(self, job: Job) -> Iterator[Outcome]:
        """Yield each task's outcome as it finishes. Raise `MemtollError` if the job cannot go on.

        A task with no outcome stays unfinished. The study also drops the outcome of a task whose calls met
        the cap, a quota, an outage or a shutdown: see `vetting`.
        """
