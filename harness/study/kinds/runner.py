"""How one cell's command is run, as the file describes it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import field, structs

from memtoll.harness.study.plan import placeholders
from memtoll.harness.study.plan.schema import Name, Plan, PlanTable, TomlValue, as_texts
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError

SPREAD = "{tasks...}"
"""As a whole argument, it becomes one argument for each task."""
SELECTORS = {"task", "tasks", "tasks_file"}
_OF_THE_JOB = {*SELECTORS, "trial", "out", "base_url", "here"}
SCRATCH = "scratch"
"""An empty folder that a job's tasks share. A factor or value of the same name takes its place."""
_SCRIPT = re.compile(r"[^\n]{1,255}\.(py|sh|bash|js|mjs|cjs|ts|rb|pl|jl|r)", re.IGNORECASE)


class Runner(PlanTable, frozen=True, kw_only=True):
    """`[runner]`, and each arm's own table. An arm's `env` and `values` add to it; other keys replace."""

    command: tuple[str | int | float, ...] | None = None
    results: Name | None = None
    cwd: Name | None = None
    env: dict[Name, TomlValue] = field(default_factory=dict)
    needs_env: tuple[Name, ...] | None = None
    values: dict[Name, TomlValue] = field(default_factory=dict)
    data: tuple[Name, ...] | None = None
    preset: Name | tuple[Name, ...] | None = None
    rules: Name | tuple[Name, ...] | None = None
    capture: tuple[Name, ...] | None = None
    intercept: bool | None = None
    hook: bool | None = None
    without_memory: bool | None = None
    carries_over: bool | Name | None = None
    task_column: Name | None = None
    score_column: Name | None = None

    def over(self, shared: "Runner") -> "Runner":
        given = {key: value for key, value in structs.asdict(self).items() if value is not None}
        given |= {"env": shared.env | self.env, "values": shared.values | self.values}
        return structs.replace(shared, **given)


def several(given: str | Sequence[str] | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or ()


@dataclass(frozen=True)
class Invocation:
    """A cell's runner, with the values that are known before a job starts."""

    runner: Runner
    values: Mapping[str, str]

    @classmethod
    def of(cls, runner: Runner, plan: Plan, cell: CellKey, where: str) -> "Invocation":
        for key in ("command", "results"):
            if not getattr(runner, key):
                raise InputError(f"{where}: it needs the key `{key}`, there or in [runner].")
        own = {"arm": cell.arm, "seed": str(plan.seed), **({"model": plan.model} if plan.model else {})}
        given = [*runner.values, *cell.factors]
        for name in given:
            if name in {*own, *_OF_THE_JOB} or given.count(name) > 1:
                raise InputError(f"{where}: {{{name}}} is taken. Give that factor or value another name.")
        made = cls(runner, own | as_texts(runner.values) | cell.factors)
        placeholders.require_known([runner.cwd or "", *(runner.data or ())], made.values, where)
        known = [*made.values, *_OF_THE_JOB, SCRATCH]
        placeholders.require_known([*made._sent(), runner.results or ""], known, where)
        if any(SPREAD in text and text != SPREAD for text in made._sent()):
            raise InputError(
                f"{where}: {SPREAD} must be a whole argument. For ids joined by commas, use {{tasks}}."
            )
        return made

    def _sent(self) -> list[str]:
        return [*map(str, self.runner.command or ()), *as_texts(self.runner.env).values()]

    @property
    def used(self) -> set[str]:
        """The placeholders that reach the command."""
        return placeholders.names_in(self._sent()) | ({"tasks_file"} if SPREAD in self._sent() else set())

    def filled(self, template: str, job: Mapping[str, str] | None = None) -> str:
        """What the job alone knows stays a placeholder, unless it is given."""
        unknown = {name: f"{{{name}}}" for name in (*_OF_THE_JOB, SCRATCH)}
        return placeholders.fill(template, {**unknown, **self.values, **(job or {})})

    def command(self, job: Mapping[str, str] | None = None, tasks: Sequence[str] = (SPREAD,)) -> list[str]:
        words = map(str, self.runner.command or ())
        return [each for word in words for each in (tasks if word == SPREAD else [self.filled(word, job)])]

    def env(self, job: Mapping[str, str] | None = None) -> dict[str, str]:
        return {name: self.filled(value, job) for name, value in as_texts(self.runner.env).items()}

    def scripts(self, cwd: Path, here: Path) -> Iterator[tuple[str, Path]]:
        """The programs that the command names, such as `agent.py` or `-m agent`, as written and as found."""
        words = self.command()
        for before, word in zip(["", *words], words, strict=False):
            module = word.replace(".", "/")
            for written in [f"{module}.py", f"{module}/__main__.py"] if before == "-m" else [word]:
                path = cwd / written.replace("{here}", str(here))
                is_local_program = not before and written.startswith("./") and not path.is_symlink()
                if (is_local_program or _SCRIPT.fullmatch(written)) and path.is_file():
                    yield written.removeprefix("{here}/"), path
