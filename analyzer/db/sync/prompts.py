"""What a prompt is made of: instructions, tool definitions, history, tool results and injected memory.

The parts sum to the input tokens that the provider reported. If it saw what was sent, they are scaled to
fit, since its tokenizer is not ours. If it keeps or cuts context, they are counted as they are: what is
left over is `hidden_tokens`, and what is too much comes off the tool results and the history.
"""

import functools
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from memtoll.analyzer.db.sync.insert import Row
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.rules.parts import MemoryParts
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.messages import defined_tools
from memtoll.proxy.wire.types import Message, Request
from memtoll.proxy.wire.values import objects, read_json

_PARTS = ("instruction", "tool_definition", "history", "tool_result", "injected", "hidden")
_INSTRUCTION, _DEFINITIONS, _HISTORY, _RESULTS, _INJECTED, _HIDDEN = range(len(_PARTS))
_COLUMNS = [f"{part}_tokens" for part in _PARTS]
_PART_OF_ROLE = {
    "system": _INSTRUCTION,
    "tools": _DEFINITIONS,
    "user": _HISTORY,
    "assistant": _HISTORY,
    "tool": _RESULTS,
}
# Conversations in progress repeat their messages; those of finished ones can go.
_REMEMBERED_MESSAGES = 200_000

MessageSize = tuple[int, bool]
"""Its tokens, and whether it holds a truncation marker."""


class PromptSplitter:
    def __init__(self, truncation_markers: Sequence[str], tokens_of: Callable[[Message], int]) -> None:
        self._markers = truncation_markers
        self._tokens_of = tokens_of
        self._seen: Cache[int, MessageSize] = Cache(_REMEMBERED_MESSAGES)
        self._range_tokens: Cache[tuple[int, int, int], int] = Cache(_REMEMBERED_MESSAGES)

    def measure(self, request: Request) -> list[MessageSize]:
        recent = self._seen.recent([message.id for message in request.messages])
        return [
            size or self._seen.get(message.id) or self._look_at(message)
            for size, message in zip(recent, request.messages, strict=True)
        ]

    def split(
        self, request: Request, sizes: Sequence[MessageSize], memory: MemoryParts, input_tokens: int | None
    ) -> Row:
        counts = [0] * len(_PARTS)
        truncated, before_injected, hidden_comes_first = False, None, False
        for place, message in enumerate(request.messages):
            tokens, is_cut = sizes[place]
            truncated |= is_cut
            if memory.spans and (spans := memory.spans.get(place)):
                if before_injected is None:
                    before_injected = sum(counts) + self._tokens_in(message, 0, spans[0][0])
                    hidden_comes_first = message.role != "system"
                # A message with no text that memory put there is an earlier task's call to a tool.
                marked = sum(self._tokens_in(message, *span) for span in spans) if message.text else tokens
                counts[_INJECTED] += min(tokens, marked)
                tokens -= min(tokens, marked)
            counts[_PART_OF_ROLE[message.role]] += tokens
        sent = sum(counts)
        row: Row = {
            "context_truncated": truncated if self._markers and request.messages else None,
            "sent_tokens": sent,
            "memory_tool_tokens": 0,
            "hidden_tokens": 0,
        }
        if input_tokens is None or not sent:
            return row
        _fit(counts, request, input_tokens)
        parts = _scaled(counts, input_tokens)
        row |= zip(_COLUMNS, parts, strict=True)
        if before_injected is not None:
            before = before_injected * input_tokens // sum(counts) if input_tokens else 0
            before += parts[_HIDDEN] if hidden_comes_first else 0
            row["tokens_before_injected"] = min(before, input_tokens - parts[_INJECTED])
        if memory.tools:
            row["memory_tool_tokens"] = round(parts[_DEFINITIONS] * _share(request.messages[0], memory.tools))
        return row

    def _look_at(self, message: Message) -> MessageSize:
        is_cut = any(map(message.text.__contains__, self._markers))
        return self._seen.put(message.id, (self._tokens_of(message), is_cut))

    def _tokens_in(self, message: Message, start: int, end: int) -> int:
        key = (message.id, start, end)
        return self._range_tokens.get(key) or self._range_tokens.put(
            key, count_tokens(message.text[start:end])
        )


def _fit(counts: list[int], request: Request, input_tokens: int) -> None:
    """Put the difference from `input_tokens` in the parts that explain it, if the request shows any."""
    missing = input_tokens - sum(counts)
    first = request.messages[0]
    if missing > 0:
        if request.hidden_context or request.has_opaque_items or (first.role == "tools" and _has_own(first)):
            counts[_HIDDEN] = missing
    elif "context_management" in request.params or request.params.get("truncation") == "auto":
        for part in (_RESULTS, _HISTORY):
            cut = min(counts[part], -missing)
            counts[part] -= cut
            missing += cut


@functools.lru_cache(maxsize=64)
def _has_own(definitions: Message) -> bool:
    """Whether a tool is the provider's own, such as its web search, whose prompt and results we never see."""
    tools = objects(read_json(definitions.text))
    return any(
        tool.get("type", "function") not in ("function", "custom") or not tool.keys() & {"name", "type"}
        for tool in tools
    )


@functools.lru_cache(maxsize=64)
def _share(definitions: Message, names: frozenset[str]) -> float:
    """How much of the definitions is of the tools with these names."""
    sizes = [(name, count_tokens(text)) for name, text in defined_tools(definitions)]
    return sum(size for name, size in sizes if name in names) / sum(size for _, size in sizes)


def _scaled(counts: list[int], total: int) -> list[int]:
    """Rounding the running sum, not each part, makes the parts add up exactly."""
    whole = sum(counts) or 1
    reached = [(2 * running * total + whole) // (2 * whole) for running in accumulate(counts, initial=0)]
    return [after - before for before, after in pairwise(reached)]
