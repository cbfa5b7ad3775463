"""Any other POST whose response states its usage: a reranker, Gemini's Interactions, Llama on Bedrock."""

from typing import Any

from memtoll.proxy.wire.dialects import chat
from memtoll.proxy.wire.dialects.dialect import KNOWN_BY_RESPONSE, Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import plain_inputs, read_content, system_prompt
from memtoll.proxy.wire.usage import as_count
from memtoll.proxy.wire.values import Object, as_object, as_text, objects, pick

BEDROCK_METRICS = "amazon-bedrock-invocationMetrics"
"""What Bedrock adds to the last event of any model's stream."""

_SPELLINGS = {
    "inputTokens": "input_tokens",
    "inputTokenCount": "input_tokens",
    "outputTokens": "output_tokens",
    "outputTokenCount": "output_tokens",
    "totalTokens": "total_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheReadInputTokenCount": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
    "cacheWriteInputTokenCount": "cache_creation_input_tokens",
    "total_input_tokens": "input_tokens",
    "total_output_tokens": "output_tokens",
    "total_cached_tokens": "cached_tokens",
    "total_thought_tokens": "reasoning_tokens",
}
# Ollama, and Llama and Titan on Bedrock, put their counts beside the answer.
_LOOSE_COUNTS = {
    "prompt_eval_count": "input_tokens",
    "prompt_eval_cached_count": "cached_tokens",
    "eval_count": "output_tokens",
    "prompt_token_count": "input_tokens",
    "generation_token_count": "output_tokens",
    "inputTextTokenCount": "input_tokens",
    "totalOutputTextTokenCount": "output_tokens",
    "tokenCount": "output_tokens",
}
_COUNTS = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens")
# The usage of Anthropic's managed agents is a running total, which every update states again.
_RUNNING_TOTALS = ("session", "span.", "dream")
_FINISH_KEYS = ("stop_reason", "completionReason")


def stated_usage(document: Object) -> Object:
    """In the spelling of OpenAI or Anthropic."""
    if as_text(document.get("type")).startswith(_RUNNING_TOTALS):
        return {}
    wrapped = as_object(pick(document, "interaction", "result", "delta"))
    usage = as_object(pick(document, "usage", "meta", BEDROCK_METRICS) or wrapped.get("usage"))
    usage = as_object(usage.get("billed_units")) or usage
    spelled = {_SPELLINGS.get(key, key): value for key, value in usage.items()} or _loose_usage(document)
    if tool_use := as_count(usage.get("total_tool_use_tokens")):
        spelled["input_tokens"] = (as_count(spelled.get("input_tokens")) or 0) + tool_use
    for written in objects(usage.get("cacheDetails")):
        if written.get("ttl") == "1h":
            spelled["cache_creation"] = {"ephemeral_1h_input_tokens": written.get("inputTokens")}
    return spelled if pick(spelled, *_COUNTS) is not None else {}


def _first_result(document: Object) -> Object:
    """Titan and Mistral list their answers."""
    return next(iter(objects(pick(document, "results", "outputs"))), {})


def _loose_usage(document: Object) -> Object:
    fields = _first_result(document) | document if "inputTextTokenCount" in document else document
    usage = {name: fields[key] for key, name in _LOOSE_COUNTS.items() if key in fields}
    return {} if "tokenCount" in document else usage  # alone, it may count anything


def _text(document: Object) -> Any:
    said = as_object(document.get("message") or as_object(document.get("output")).get("message")) or document
    return (
        read_content(said.get("content"))[0]
        or pick(document, "response", "generation", "outputText")
        or _first_result(document).get("text" if "outputs" in document else "outputText")
    )


def _gather(builder: ResponseBuilder, document: Object) -> None:
    whole = as_object(document.get("interaction")) or document
    builder.identify(whole.get("id"), whole.get("model"))
    builder.service_tier = as_text(whole.get("service_tier")) or builder.service_tier
    builder.add_text(_text(document))
    result = _first_result(document) | document
    builder.finish_reason = as_text(pick(result, *_FINISH_KEYS)) or builder.finish_reason
    if usage := stated_usage(document):
        builder.set_usage(usage)
        is_under_way = not builder.finish_reason and any(key in result for key in _FINISH_KEYS)
        builder.ended = builder.usage_is_final = not is_under_way


DIALECT = Dialect(
    api="generic",
    path=KNOWN_BY_RESPONSE,
    preamble={
        **chat.DIALECT.preamble,
        "system": system_prompt,
        **dict.fromkeys(("prompt", "inputText", "query", "documents", "texts"), plain_inputs),
    },
    turns=chat.DIALECT.turns,
    recognises=lambda document: bool(stated_usage(document)),
    gather=_gather,
)
