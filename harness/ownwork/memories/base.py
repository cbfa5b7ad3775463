"""The protocol that every memory follows, built in or the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from memtoll.harness.ownwork.agents.gateway import Gateway, Model
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query
from memtoll.harness.ownwork.prompts import escape_markers, fill
from memtoll.harness.ownwork.settings import MemoryArm
from memtoll.proxy.common.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a memory is given. It holds nothing of any task's answers."""

    folder: Path
    """For the memory's own files. What `build` leaves here, `recall` finds."""
    stored: tuple[str, ...]
    """What `build` returned, or the last `learn`. Empty while building."""
    is_learning: bool = False
    """The memory was made for one `learn`."""
    _gateway: Gateway
    _builder: Model | None
    _embedding_model: str | None
    _prompts: Mapping[str, str]
    _task: str | None

    @property
    def _purpose(self) -> str:
        return "extraction" if self._task is None or self.is_learning else "retrieval"

    @property
    def _declared_builder(self) -> Model:
        if self._builder is None:
            raise TypeError("This memory calls the builder, so its `needs` must say so.")
        return self._builder

    @property
    def model(self) -> str:
        """The builder's name."""
        return self._declared_builder.name

    @property
    def embedding_model(self) -> str:
        if self._embedding_model is None:
            raise InputError("This memory needs embeddings. Name an `embedding_model` in the study file.")
        return self._embedding_model

    @property
    def api_key(self) -> str:
        return self._gateway.client.api_key

    def base_url(self, purpose: str | None = None) -> str:
        """An OpenAI base URL whose calls are recorded with the purpose and the task."""
        return self._gateway.base_url(purpose or self._purpose, self._task)

    def chat(self, prompt: str, purpose: str | None = None) -> str:
        """Ask the builder."""
        return self._gateway.chat(
            self._declared_builder, escape_markers(prompt), purpose or self._purpose, self._task
        )

    def embed(self, texts: Sequence[str], purpose: str | None = None) -> list[list[float]]:
        texts = [escape_markers(text) for text in texts]
        return self._gateway.embed(self.embedding_model, texts, purpose or self._purpose, self._task)

    def prompt(self, name: str, *, notes: str, records: str) -> str:
        """One of the study's building prompts, filled in."""
        return fill(self._prompts[name], notes=notes, records=records)


@dataclass(frozen=True)
class Needs:
    """What a memory uses. These go into its build's hash, and a built-in memory is given nothing else."""

    prompts: tuple[str, ...] = ()
    builder: bool = False
    embeddings: bool = False


@dataclass
class BuiltIn:
    """The base of the built-in memories. A subclass's own fields are its settings in the study's file."""

    context: Context

    @classmethod
    def needs(cls, arm: MemoryArm) -> Needs:
        return Needs()

    def recall(self, query: Query) -> Sequence[str]:
        """All that is stored, newest first."""
        return self.context.stored[::-1]


class Memory(Protocol):
    """Made as `Memory(context, **options)`: once to build, then afresh for each task."""

    def build(self, history: Sequence[Record]) -> Sequence[str]:
        """Learn from the history, oldest first. Return all that is now stored, as passages of text."""

    def recall(self, query: Query) -> Sequence[str]:
        """The passages to put in the task's prompt, the most wanted first."""


class LearningMemory(Memory, Protocol):
    """What an arm with `learns = true` needs. It is also made afresh for each `learn`."""

    def learn(self, record: Record) -> Sequence[str]:
        """Learn from a finished task. Return all that is now stored, as `build` does."""
