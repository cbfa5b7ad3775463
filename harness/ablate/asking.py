"""The requests of an ablation: each is a recorded call with edits, or a prompt for a judge."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote

import xxhash

from memtoll.analyzer.tables.values import text_of
from memtoll.harness.ablate.source import Recorded
from memtoll.harness.ownwork.scoring.answers import find_object
from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.rules.purposes import JUDGE, TASK
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.edit import Edits
from memtoll.proxy.wire.edit.shapes import SHAPES
from memtoll.proxy.wire.types import Api, Message, Usage
from memtoll.proxy.wire.values import Object, as_object

MEMORY, BASELINE, PLACEBO = "memory", "none", "placebo"
ENTRY_TESTS = "entry-tests"
"""The arm of the calls that test single entries. It is compared with nothing."""

DIGEST_FACTOR = "request"

_SETTINGS = ("generationConfig", "generation_config", "options")
_MODEL_IN_PATH = re.compile(r"(?:(?<=/models/)|(?<=/model/)|(?<=/deployments/))[^/:?]+")
_JUDGE_OUTPUT_LIMIT = 1024  # Anthropic's API needs one
_VERDICT_TOKENS = 10


class RequestKey(NamedTuple):
    """Requests with one key share one answer, which is what makes a resume free."""

    arm: str | None
    task: str | None
    trial: int | None
    digest: str | None
    """Of the model and the body. The call carries it as a factor, since the tape may mask part of a body."""

    @classmethod
    def of(cls, call: Call) -> "RequestKey":
        return cls(call.arm, call.task, call.trial, call.factors.get(DIGEST_FACTOR))


@dataclass(frozen=True)
class Ask:
    recorded: Recorded
    arm: str
    edits: Edits = field(default_factory=Edits)
    trial: int = 1

    purpose = TASK

    @property
    def api(self) -> Api:
        return self.recorded.reading.api

    @property
    def model(self) -> str | None:
        return self.recorded.reading.request.model

    def at(self, address: str) -> str:
        """Its URL or its path, given the recorded call's."""
        return address

    def body(self) -> Object:
        """The provider is told to keep nothing, and a repeat gets a seed of its own."""
        fields = self.recorded.body(self.edits)
        if self.api == "chat" and fields.get("store"):
            fields.pop("metadata", None)  # allowed only on what is stored
        if self.api == "responses" or fields.get("store"):
            fields["store"] = False
        for settings in (fields, *(as_object(fields.get(key)) for key in _SETTINGS)):
            if type(settings.get("seed")) is int:
                settings["seed"] ^= self.trial - 1
        return fields

    def likely_usage(self) -> Usage:
        """That of the recorded call, with nothing read from a cache."""
        usage = self.recorded.reading.usage or Usage(input_tokens=0, output_tokens=0)
        removed = self.recorded.injected_tokens if self.arm == BASELINE else 0
        return Usage(input_tokens=usage.input_tokens - removed, output_tokens=usage.output_tokens)

    @cached_property
    def key(self) -> RequestKey:
        digest = xxhash.xxh3_128_hexdigest(json.dumps([self.model, self.body()], sort_keys=True).encode())
        return RequestKey(self.arm, self.recorded.task, self.trial, digest)


@dataclass(frozen=True, kw_only=True)
class JudgeAsk(Ask):
    """It goes to the gateway of the call whose answers it compares, in that call's API."""

    judge: str
    prompt: str

    purpose = JUDGE

    @property
    def model(self) -> str:
        return self.judge

    def at(self, address: str) -> str:
        address = _MODEL_IN_PATH.sub(quote(self.judge, safe=""), address)
        return re.sub(r"(?<!/chat)/completions", "/chat/completions", address)

    def body(self) -> Object:
        api, recorded = self.api, self.recorded.body(Edits())
        shape = SHAPES["chat" if api == "completions" else api]
        fields: Object = {shape.turns: [shape.user_turn(self.prompt)]}
        if api == "ollama" and "prompt" in recorded:
            fields = {"prompt": self.prompt}
        fields |= {key: recorded[key] for key in ("stream", "anthropic_version") if key in recorded}
        if "model" in recorded:
            fields["model"] = self.judge
        if api == "anthropic":
            fields["max_tokens"] = _JUDGE_OUTPUT_LIMIT
        if api == "responses":
            fields["store"] = False
        return fields

    def likely_usage(self) -> Usage:
        return Usage(input_tokens=count_tokens(self.prompt), output_tokens=_VERDICT_TOKENS)


def in_words(message: Message | None) -> str:
    """A message's text, and any tools that it calls."""
    if message is None:
        return ""
    calls = (f"{call.name}({call.arguments})" for call in message.tool_calls)
    return "\n".join(filter(None, [message.text.strip(), *calls]))


def reply_of(call: Call) -> Message | None:
    return read_call(call).response.reply


def verdict_of(call: Call | None) -> str | None:
    """Which reply a judge preferred: `1`, `2` or `tie`."""
    said = call and text_of((find_object(in_words(reply_of(call)), ["better"]) or {}).get("better")).lower()
    return said if isinstance(said, str) and said in ("1", "2", "tie") else None
