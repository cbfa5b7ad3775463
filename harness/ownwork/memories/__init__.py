"""The memories by name, and an arm's use of one: building it, saving it, recalling and learning."""

import functools
import inspect
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from memtoll.harness.ownwork.agents.gateway import sdk_errors
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query
from memtoll.harness.ownwork.memories.base import BuiltIn, Context, Needs
from memtoll.harness.ownwork.memories.playbook import Playbook
from memtoll.harness.ownwork.memories.verbatim import Bm25, Embedding, Full
from memtoll.harness.ownwork.memories.written import Experience, Summary
from memtoll.harness.ownwork.settings import MemoryArm
from memtoll.harness.ownwork.usercode import UserCode
from memtoll.harness.study.plan.fingerprints import stated
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import escape_surrogates

NONE = "none"
READABLE_FILE = "memory.txt"
PASSAGES_FILE = "passages.json"


BUILT_IN: dict[str, type[BuiltIn]] = {
    "full": Full,
    "summary": Summary,
    "bm25": Bm25,
    "embedding": Embedding,
    "experience": Experience,
    "playbook": Playbook,
}
_LEARNING_OPTIONS = ("learns", "feedback")
RECALL_OPTIONS = ("top_k", "recency", *_LEARNING_OPTIONS)
"""Changing one of these needs no new build."""


def check_arm(name: str, arm: MemoryArm, embedding_model: str | None) -> None:
    if arm.memory in BUILT_IN and BUILT_IN[arm.memory].needs(arm).embeddings and embedding_model is None:
        raise InputError(
            f"The arm {name!r} needs embeddings. Name an `embedding_model` at the top of the study."
        )
    if ":" in arm.memory:
        allowed = ["options"]
    elif arm.memory in BUILT_IN:
        allowed = list(inspect.signature(BUILT_IN[arm.memory]).parameters)[1:]
    elif arm.memory == NONE:
        allowed = []
    else:
        known = [NONE, *BUILT_IN]
        raise InputError(
            f"The arm {name!r} has the unknown memory {arm.memory!r}.{did_you_mean(arm.memory, known)} "
            f"Give one of {', '.join(known)}, or your own as module:Class."
        )
    if arm.memory != NONE:
        allowed += _LEARNING_OPTIONS
    if unknown := stated(arm).keys() - {"memory", *allowed}:
        key = min(unknown)
        advice = f"It takes {', '.join(allowed)}" if allowed else "Remove it"
        raise InputError(f"In the arm {name!r}, the memory {arm.memory!r} has no setting {key!r}. {advice}.")


@dataclass(frozen=True)
class ArmMemory:
    arm: MemoryArm
    study_folder: Path

    @functools.cached_property
    def user_code(self) -> UserCode | None:
        return None if self.arm.memory in BUILT_IN else UserCode(self.arm.memory, self.study_folder)

    @property
    def needs(self) -> Needs:
        """The user's class declares nothing, so it is taken to use both models."""
        built_in = BUILT_IN.get(self.arm.memory)
        return built_in.needs(self.arm) if built_in else Needs(builder=True, embeddings=True)

    def build(self, context: Context, history: Sequence[Record]) -> None:
        with self._instance(context, "while building") as memory:
            stored = self._passages(memory.build(history), "build") if history or self.user_code else []
        _save(context.folder, stored)

    def learn(self, context: Context, record: Record) -> tuple[str, ...]:
        with self._instance(context, "while learning") as memory:
            stored = self._passages(memory.learn(record), "learn")
        _save(context.folder, stored)
        return tuple(stored)

    def check_class(self) -> None:
        """Check the arm against the user's class, if that can be imported here."""
        try:
            made = self.user_code.load() if self.user_code else None
        except InputError:  # a plan may be locked where its libraries are not installed
            return
        if made:
            _check_options(self.arm, made)
        if self.arm.learns and inspect.isclass(made) and not hasattr(made, "learn"):
            raise InputError(
                f"{self.arm.memory} has no method `learn`. Add one that takes a record and returns all that "
                "is stored, or remove learns = true from its arm."
            )

    def recall(self, context: Context, query: Query) -> list[str]:
        """The user's class gets a copy of its folder, so that nothing passes from one task to the next."""
        if not (context.stored or self.user_code):
            return []
        with ExitStack() as stack:
            if self.user_code:
                scratch = tempfile.TemporaryDirectory(prefix="memtoll-", ignore_cleanup_errors=True)
                copy = shutil.copytree(context.folder, Path(stack.enter_context(scratch)) / "memory")
                context = replace(context, folder=copy)
            memory = stack.enter_context(self._instance(context, "while recalling"))
            return self._passages(memory.recall(query), "recall")

    @contextmanager
    def _instance(self, context: Context, when: str) -> Iterator[Any]:
        if (code := self.user_code) is None:
            options = {k: v for k, v in stated(self.arm).items() if k not in ("memory", *_LEARNING_OPTIONS)}
            yield BUILT_IN[self.arm.memory](context, **options)
            return
        with code.explain_errors(when), sdk_errors("memory"):
            memory = code.load()(context, **self.arm.options)
            try:
                yield memory
            finally:
                if hasattr(memory, "close"):
                    memory.close()

    def _passages(self, given: Any, method: str) -> list[str]:
        items = [given] if isinstance(given, str) else given
        if not isinstance(items, list | tuple) or not all(isinstance(item, str | Record) for item in items):
            raise MemtollError(
                f"{self.arm.memory}.{method} returned {repr(given)[:60]}. Make it return a list of strings."
            )
        return [text for item in items if (text := escape_surrogates(str(item)).strip())]


def _check_options(arm: MemoryArm, made: Callable[..., Any]) -> None:
    try:
        signature = inspect.signature(made)
    except ValueError:  # compiled code may state none
        return
    try:
        signature.bind_partial(None, **arm.options)  # an unknown name is told before a missing one
        signature.bind(None, **arm.options)
    except TypeError as error:
        taken = list(signature.parameters)[1:]
        raise InputError(
            f"The arm's `options` do not fit {arm.memory}: {error}. "
            f"After the context, it takes {', '.join(taken) or 'nothing'}."
        ) from error


def _save(folder: Path, stored: Sequence[str]) -> None:
    (folder / READABLE_FILE).write_text("\n\n".join(stored) + "\n", encoding="utf-8")
    passages = json.dumps(stored, ensure_ascii=False, indent=0)
    (folder / PASSAGES_FILE).write_text(passages + "\n", encoding="utf-8")


def read_stored(folder: Path) -> tuple[str, ...]:
    """What a build saved."""
    try:
        return msgspec.json.decode((folder / PASSAGES_FILE).read_bytes(), type=tuple[str, ...])
    except (OSError, msgspec.DecodeError) as error:
        raise MemtollError(
            f"The memory in {folder} cannot be read. Delete that folder and run again: "
            "it is rebuilt from the tape at no cost."
        ) from error
