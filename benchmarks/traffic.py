"""Agent-shaped traffic: growing conversations with a tool block, about 25 KB a request, none twice."""

import functools
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass

TURNS = 24
_SYLLABLES = [
    "con",
    "fig",
    "da",
    "ta",
    "re",
    "port",
    "log",
    "in",
    "ex",
    "test",
    "file",
    "set",
    "ing",
    "er",
    "al",
    "ver",
]
_COMMON = (
    "the of and to in is that for it with as was on be by at this from or not are have file path user error"
)


@functools.cache
def _corpus() -> str:
    """43 MB of text with a Zipf vocabulary, too much for a passage to recur within the tape's window."""
    rng = random.Random(0)
    words = _COMMON.split() + ["".join(rng.choices(_SYLLABLES, k=rng.randint(1, 3))) for _ in range(4000)]
    return " ".join(rng.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=8_000_000))


def text(rng: random.Random, length: int) -> str:
    start = rng.randrange(len(_corpus()) - length)
    return _corpus()[start : start + length]


@functools.cache
def _tools() -> str:
    rng = random.Random(1)
    tools = []
    for number in range(20):
        properties = {
            name: {"type": "string", "description": text(rng, 70)} for name in ("path", "mode", "query")
        }
        schema = {"type": "object", "properties": properties, "required": ["path"]}
        function = {"name": f"tool_{number}", "description": text(rng, 200), "parameters": schema}
        tools.append({"type": "function", "function": function})
    return json.dumps(tools)


@dataclass(frozen=True)
class Turn:
    task: str
    request: bytes


def conversation(task: str, *, stream: bool = False) -> Iterator[Turn]:
    rng = random.Random(task)
    options = '"stream": true, "stream_options": {"include_usage": true}, ' if stream else ""
    head = f'{{"model": "gpt-4o-mini", "temperature": 1, {options}"messages": ['
    tail = f'], "tools": {_tools()}}}'
    messages = f'{{"role": "system", "content": "{_corpus()[:600]}"}}, '
    messages += f'{{"role": "user", "content": "{task}: {text(rng, 300)}"}}'
    for turn in range(TURNS):
        yield Turn(task, f"{head}{messages}{tail}".encode())
        call_id = f"call_{rng.getrandbits(64):x}"
        function = f'{{"name": "tool_{turn % 20}", "arguments": "{{\\"path\\": \\"{text(rng, 40)}\\"}}"}}'
        messages += (
            f', {{"role": "assistant", "content": "{text(rng, 80)}", '
            f'"tool_calls": [{{"id": "{call_id}", "type": "function", "function": {function}}}]}}'
            f', {{"role": "tool", "tool_call_id": "{call_id}", "content": "{text(rng, 600)}"}}'
        )


def worker(name: str, *, stream: bool = False) -> Iterator[Turn]:
    """One agent, taking task after task. The same name gives the same requests."""
    for number in range(1_000_000):
        yield from conversation(f"{name}-{number}", stream=stream)


def _usage(request_bytes: int) -> str:
    prompt = request_bytes // 4
    return f'{{"prompt_tokens": {prompt}, "completion_tokens": 30, "total_tokens": {prompt + 30}}}'


def _opening(rng: random.Random, kind: str) -> str:
    key = f"chatcmpl-{rng.getrandbits(64):x}"
    return f'{{"id": "{key}", "object": "{kind}", "created": 1, "model": "gpt-4o-mini"'


def answer(rng: random.Random, request_bytes: int) -> bytes:
    message = f'{{"role": "assistant", "content": "{text(rng, 120)}"}}'
    choice = f'{{"index": 0, "message": {message}, "finish_reason": "stop"}}'
    opening = _opening(rng, "chat.completion")
    return f'{opening}, "choices": [{choice}], "usage": {_usage(request_bytes)}}}'.encode()


def events(rng: random.Random, request_bytes: int, deltas: int) -> list[bytes]:
    opening = f"data: {_opening(rng, 'chat.completion.chunk')}"
    chunks = [
        f'"choices": [{{"index": 0, "delta": {{"content": "{text(rng, 12)}"}}}}]' for _ in range(deltas)
    ]
    chunks.append('"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]')
    chunks.append(f'"choices": [], "usage": {_usage(request_bytes)}')
    return [*(f"{opening}, {chunk}}}\n\n".encode() for chunk in chunks), b"data: [DONE]\n\n"]
