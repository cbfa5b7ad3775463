"""A scripted model on loopback that keeps its own bill, as a truth that memtoll did not compute.

    with Metered(reply) as model:      # `reply(body)` gives an `Answer`, or just its text
        ...                            # call model.base_url, with memtoll's price set to PRICE
        model.usd(kind="extraction")   # what the logged calls of that kind cost

It answers chat completions (with tools) and embeddings, and imitates OpenAI's prefix cache for each API key.
A subclass answers other paths by extending `serve`.
"""

import base64
import json
import re
import struct
import threading
import zlib
from dataclasses import dataclass
from secrets import token_hex

from tests.support.upstream import Reply, Upstream

INPUT, OUTPUT, CACHE_READ = 1.0, 4.0, 0.1
PRICE = f"{INPUT},{OUTPUT},{CACHE_READ}"
_SHORTEST_CACHED, _CACHE_STEP = 1024, 128


@dataclass
class Answer:
    text: str = "Noted."
    tool_calls: tuple = ()
    """Each is a tool's name and its arguments."""
    kind: str = "task"
    """The test's own label for the call, for the log."""


@dataclass
class Logged:
    key: str
    kind: str
    body: dict
    input: int
    cached: int = 0
    output: int = 0

    @property
    def usd(self):
        return ((self.input - self.cached) * INPUT + self.cached * CACHE_READ + self.output * OUTPUT) / 1e6


def tokens(text):
    """The mock's own tokens: four characters each."""
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def text_of(message):
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return text + "".join(function["name"] + function["arguments"] for function in functions)


def _embedding(text, body):
    """Texts that share words lie close together."""
    vector = [0.5] + [0.0] * ((body.get("dimensions") or 1536) - 1)
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    length = sum(value * value for value in vector) ** 0.5
    vector = [value / length for value in vector]
    if body.get("encoding_format") == "base64":
        return base64.b64encode(struct.pack(f"{len(vector)}f", *vector)).decode()
    return vector


class Metered(Upstream):
    def __init__(self, reply=lambda body: Answer()):
        super().__init__(self.serve)
        self.reply = reply
        self.log = []
        self._prefixes = set()
        self._lock = threading.Lock()

    def logged(self, **wanted):
        """The calls with this `key` or `kind`."""
        return [call for call in self.log if wanted.items() <= vars(call).items()]

    def usd(self, **wanted):
        return sum(call.usd for call in self.logged(**wanted))

    def serve(self, request):
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return (self._embed if request.path.endswith("/embeddings") else self._chat)(key, request.json)

    def cached(self, key, prompt):
        """How many of the prompt's first tokens this key has sent before. The prompt is remembered."""
        ends = range(_SHORTEST_CACHED, len(prompt) + 1, _CACHE_STEP)
        prefixes = {hash((key, *prompt[:end])): end for end in ends}
        with self._lock:
            cached = max((end for prefix, end in prefixes.items() if prefix in self._prefixes), default=0)
            self._prefixes.update(prefixes)
        return cached

    def _chat(self, key, body):
        prompt = tokens(json.dumps(body["tools"], separators=(",", ":"))) if body.get("tools") else []
        for message in body["messages"]:
            prompt += ["<", message["role"], ":", *tokens(text_of(message)), ">"]
        answer = self.reply(body)
        answer = Answer(answer) if isinstance(answer, str) else answer
        message = {"role": "assistant", "content": answer.text or None}
        if answer.tool_calls:
            functions = ({"name": name, "arguments": json.dumps(given)} for name, given in answer.tool_calls)
            message["tool_calls"] = [
                {"id": f"call_{token_hex(8)}", "type": "function", "function": each} for each in functions
            ]
        output = len(tokens(text_of(message))) + 1
        call = Logged(key, answer.kind, body, len(prompt), self.cached(key, prompt), output)
        self.log.append(call)
        usage = {
            "prompt_tokens": call.input,
            "completion_tokens": output,
            "total_tokens": call.input + output,
            "prompt_tokens_details": {"cached_tokens": call.cached},
        }
        finish = "tool_calls" if answer.tool_calls else "stop"
        head = {"id": token_hex(8), "object": "chat.completion", "created": 1, "model": body["model"]}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return Reply(head | {"choices": [choice], "usage": usage})

    def _embed(self, key, body):
        given = body["input"] if isinstance(body["input"], list) else [body["input"]]
        count = sum(len(tokens(each) if isinstance(each, str) else each) for each in given)
        self.log.append(Logged(key, "embedding", body, count))
        data = [
            {"object": "embedding", "index": index, "embedding": _embedding(str(each), body)}
            for index, each in enumerate(given)
        ]
        usage = {"prompt_tokens": count, "total_tokens": count}
        return Reply({"object": "list", "model": body["model"], "data": data, "usage": usage})
