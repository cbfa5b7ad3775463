"""What a prompt is made of: instructions, tool definitions, history, tool results and injected memory."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from memtoll.analyzer.db.sync.rows import Row
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.rules import Rules
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.types import Message

_PART_OF_ROLE = {"system": 0, "tools": 1, "user": 2, "assistant": 2, "tool": 3}
_INJECTED = 4
_PARTS = ("instruction", "tool_definition", "history", "tool_result", "injected")
# Conversations in progress repeat their messages; those of finished ones can go.
_REMEMBERED_MESSAGES = 200_000


class _Share(NamedTuple):
    part: int
    own_tokens: int
    injected_tokens: int
    truncated: bool


class PromptSplitter:
    """Splits prompts under one set of rules, looking at each distinct message once."""

    def __init__(self, rules: Rules, tokens_of: Callable[[Message], int]) -> None:
        self._rules = rules
        self._tokens_of = tokens_of
        self._shares: Cache[int, _Share] = Cache(_REMEMBERED_MESSAGES)

    def split(self, messages: Sequence[Message], input_tokens: int | None) -> Row:
        """The parts, scaled to sum to `input_tokens`. What the rules cannot detect is None."""
        counts = [0] * 5
        truncated = False
        for message in messages:
            part, own, injected, cut = self._shares.get(message.id) or self._share(message)
            counts[part] += own
            counts[_INJECTED] += injected
            truncated |= cut
        row: Row = {"context_truncated": truncated if self._rules.truncation_markers and messages else None}
        row["sent_tokens"] = sum(counts)
        if input_tokens is not None and any(counts):
            row |= {
                f"{part}_tokens": n for part, n in zip(_PARTS, _scaled(counts, input_tokens), strict=True)
            }
        return row if self._rules.injected else row | {"injected_tokens": None}

    def _share(self, message: Message) -> _Share:
        tokens = self._tokens_of(message)
        # What the model wrote, or a tool's description, may quote a marker without being memory.
        text = "" if message.role in ("assistant", "tools") else message.text
        spans = self._rules.injected_spans(text)
        injected = min(tokens, sum(count_tokens(text[start:end]) for start, end in spans))
        cut = any(marker in message.text for marker in self._rules.truncation_markers)
        return self._shares.put(
            message.id, _Share(_PART_OF_ROLE[message.role], tokens - injected, injected, cut)
        )


def _scaled(counts: list[int], total: int) -> list[int]:
    """Rounding the running sum, not each part, makes the parts add up exactly."""
    whole = sum(counts)
    reached = [(2 * running * total + whole) // (2 * whole) for running in accumulate(counts, initial=0)]
    return [after - before for before, after in pairwise(reached)]
