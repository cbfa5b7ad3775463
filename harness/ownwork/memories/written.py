"""Memories that a model writes: one text, rewritten as it reads on through the history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.memories.base import BuiltIn, Needs
from memtoll.harness.ownwork.memories.replies import count_reply
from memtoll.harness.ownwork.scoring.answers import without_reasoning
from memtoll.harness.ownwork.settings import MemoryArm
from memtoll.harness.study.plan.kind import NOTHING_BUILT
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.common.errors import MemtollError


def _chunks(history: Sequence[Record], tokens: int) -> Iterator[str]:
    """Runs of whole records of at most `tokens`. A longer record stands alone."""
    chunk: list[str] = []
    size = 0
    for text in map(str, history):
        length = count_tokens(text)
        if chunk and size + length > tokens:
            yield "\n".join(chunk)
            chunk, size = [], 0
        chunk.append(text)
        size += length
    yield "\n".join(chunk)


@dataclass
class Summary(BuiltIn):
    chunk_tokens: int = 8000

    @classmethod
    def needs(cls, arm: MemoryArm) -> Needs:
        return Needs(prompts=("summary",), builder=True)

    def build(self, history: Sequence[Record]) -> Sequence[str]:
        return self._rewrite(history, "summary", "compression")

    def learn(self, record: Record) -> Sequence[str]:
        return self.build([record])

    def _rewrite(self, history: Sequence[Record], prompt: str, purpose: str) -> list[str]:
        notes = "\n".join(self.context.stored)
        for records in _chunks(history, self.chunk_tokens):
            reply = self.context.chat(self.context.prompt(prompt, notes=notes, records=records), purpose)
            rewritten = without_reasoning(reply).strip()
            count_reply(
                self.context.folder, was_read=bool(rewritten) or (self.context.is_learning and not reply)
            )
            notes = rewritten or notes
        if not notes and not self.context.is_learning:  # one task may have nothing to teach
            raise MemtollError(
                f"The builder answered the {prompt} prompt with nothing. If it reasons, it may have run out "
                "of tokens: raise the limit in [builder] `parameters`. The next run asks it afresh.",
                code=NOTHING_BUILT,
            )
        return [notes]


@dataclass
class Experience(Summary):
    preset: str = "cautious"

    @classmethod
    def needs(cls, arm: MemoryArm) -> Needs:
        return Needs(prompts=(f"experience-{arm.preset or cls.preset}",), builder=True)

    def build(self, history: Sequence[Record]) -> Sequence[str]:
        return self._rewrite(history, f"experience-{self.preset}", "extraction")
