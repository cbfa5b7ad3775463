"""Any other POST whose response states its usage: a reranker, Gemini's Interactions, Ollama's own API."""

import re

from memtoll.proxy.wire.dialects import chat
from memtoll.proxy.wire.dialects.dialect import Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import plain_inputs, read_content, system_prompt
from memtoll.proxy.wire.values import Object, as_object, pick

_SPELLINGS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "totalTokens": "total_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
    "total_input_tokens": "input_tokens",
    "total_output_tokens": "output_tokens",
    "total_cached_tokens": "cached_tokens",
    "total_thought_tokens": "reasoning_tokens",
    "prompt_eval_count": "input_tokens",
    "eval_count": "output_tokens",
}
_COUNTS = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens")


def stated_usage(document: Object) -> Object:
    wrapped = as_object(pick(document, "interaction", "result", "delta"))
    usage = as_object(pick(document, "usage", "meta") or wrapped.get("usage"))
    usage = (
        as_object(usage.get("billed_units")) or usage or (document if "prompt_eval_count" in document else {})
    )
    spelled = {_SPELLINGS.get(key, key): value for key, value in usage.items()}
    return spelled if pick(spelled, *_COUNTS) is not None else {}


def _gather(builder: ResponseBuilder, document: Object) -> None:
    builder.identify(document.get("id"), document.get("model"))
    said = as_object(document.get("message") or as_object(document.get("output")).get("message")) or document
    builder.add_text(read_content(said.get("content"))[0] or document.get("response"))
    if usage := stated_usage(document):
        builder.set_usage(usage)
        builder.ended = builder.usage_is_final = True


DIALECT = Dialect(
    api="generic",
    path=re.compile(r"(?!)"),  # known only by its response
    preamble={**chat.DIALECT.preamble, "system": system_prompt, "prompt": plain_inputs},
    turns=chat.DIALECT.turns,
    recognises=lambda document: bool(stated_usage(document)),
    gather=_gather,
)
