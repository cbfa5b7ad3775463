"""The keys that an own-work study adds to `study.toml`. `docs/own-work.md` is their reference."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from memtoll.harness.study.plan.schema import Count, Fraction, Name, Plan, PlanTable, Positive
from memtoll.proxy.common.cell import value_order

STAND_IN = "stand-in"
"""As `upstream`: serve the stand-in model for as long as the study runs."""
BUDGET = "budget"
Feedback = Literal["none", "score", "expected"]
"""What a memory that learns is told of its answer: nothing, its score, or that and the expected answer."""


def budget_tokens(value: str) -> int:
    """A value of the factor `budget`, such as 600 or 16k."""
    is_text, tokens, _ = value_order(value)
    if is_text or not 1 <= tokens < math.inf:
        raise ValueError(f"the budget {value!r} is not a number of tokens, such as 2000 or 16k")
    return int(tokens)


class MemoryArm(PlanTable, frozen=True, kw_only=True):
    memory: Name
    top_k: Count | None = None
    recency: Fraction | None = None
    preset: Literal["cautious", "table"] | None = None
    chunk_tokens: Count | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for the user's own class."""
    learns: bool = False
    feedback: Feedback = "none"

    def __post_init__(self) -> None:
        if self.feedback != "none" and not self.learns:
            raise ValueError("only a memory that learns gets `feedback`; add learns = true")


class ModelSettings(PlanTable, frozen=True, kw_only=True):
    """A model other than the one under test: the builder or the judge."""

    model: Name | None = None
    parameters: dict[str, Any] = field(default_factory=dict)


class Agent(PlanTable, frozen=True, kw_only=True):
    kind: Literal["chat", "command", "claude"] = "chat"
    command: tuple[Name, ...] = ()
    timeout: Positive = 600.0
    """Seconds for one answer."""

    def __post_init__(self) -> None:
        if self.kind == "command" and not self.command:
            raise ValueError('this agent needs its `command`, such as ["python", "agent.py"]')
        if self.kind == "chat" and self.command:
            raise ValueError('a chat agent runs no `command`; add kind = "command"')


class Match(PlanTable, frozen=True, kw_only=True):
    match: Name = "normalised"
    tolerance: Annotated[float, Meta(ge=0)] = 0.0
    relative_tolerance: Annotated[float, Meta(ge=0)] = 0.0

    def __post_init__(self) -> None:
        if (self.tolerance or self.relative_tolerance) and self.match != "number":
            raise ValueError('a tolerance needs match = "number" beside it')


class ScoringSettings(Match, frozen=True, kw_only=True):
    """How a field is matched, unless `fields` names it."""

    fields: dict[str, Match] = field(default_factory=dict)

    def of(self, name: str) -> Match:
        return self.fields.get(name, self)


class Benchmark(PlanTable, frozen=True, kw_only=True):
    """A published file that holds both the histories and the tasks."""

    name: Literal["locomo", "longmemeval"]
    data: Name
    categories: Annotated[tuple[int | Name, ...], Meta(min_length=1)] | None = None
    """Those that count. Unless given: all."""
    abstention: Literal["required", "left-out"] = "required"
    """What becomes of a question that the history does not answer."""
    sample: Count | None = None


class OwnWorkPlan(Plan, frozen=True, kw_only=True):
    history: Name | None = None
    test: Name | None = None
    dev: Name | None = None
    owner_column: Name | None = None
    """The column of the history and of the tasks that says whose each row is."""
    benchmark: Benchmark | None = None
    answers: Literal["json", "plain"] = "json"
    instructions: str = ""
    arms: dict[Name, MemoryArm]
    parameters: dict[str, Any] = field(default_factory=dict)
    """Sent with every task call, such as `temperature`."""
    stream: bool = False
    key_env: Name = "OPENAI_API_KEY"
    embedding_model: Name | None = None
    builder: ModelSettings = ModelSettings()
    judge: ModelSettings = ModelSettings()
    agent: Agent = Agent()
    rules: tuple[Name, ...] = ()
    """Rules files, for calls that the user's own memory or command makes."""
    prompts: dict[str, Name] = field(default_factory=dict)
    scoring: ScoringSettings = ScoringSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        own_files = ("history", "test", "dev", "owner_column")
        if self.benchmark and (given := [key for key in own_files if getattr(self, key)]):
            raise ValueError(f"[benchmark] brings its own histories and tasks; remove it or `{given[0]}`")
        with_memory = [arm for arm in self.arms.values() if arm.memory != "none"]
        starts_empty = with_memory and all(arm.learns for arm in with_memory)
        needed = ("test",) if starts_empty else ("history", "test")
        if not self.benchmark and (missing := [key for key in needed if not getattr(self, key)]):
            raise ValueError(f"it needs the key `{missing[0]}`, or else a [benchmark]")
        if self.orders and not any(arm.learns for arm in with_memory):
            raise ValueError(
                "the order of tasks matters only to a memory that learns; give an arm learns = true, or use "
                "`builds` for frozen memories"
            )
        if self.model is None:
            raise ValueError("it needs the key `model`, the name of the model under test")
        if others := self.factors.keys() - {BUDGET}:
            name = min(others)
            raise ValueError(f"an own-work study varies only the factor {BUDGET!r}; make {name!r} into arms")
        for value in self.factors.get(BUDGET, ()):
            budget_tokens(str(value))
        for parameters in (self.parameters, self.builder.parameters, self.judge.parameters):
            if ours := parameters.keys() & {"model", "messages", "stream", "stream_options"}:
                raise ValueError(f"memtoll sets {min(ours)!r} in each request; take it out of `parameters`")
        if self.agent.kind != "chat" and self.parameters:
            raise ValueError("`parameters` reach only a chat agent; give a command its settings as arguments")
