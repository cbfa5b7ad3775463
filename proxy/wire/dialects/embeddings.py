"""Embeddings: OpenAI's, Gemini's, Vertex AI's `predict`, and those of Ollama, Titan, Cohere and TEI."""

import re
from typing import Any

from memtoll.proxy.wire.dialects import gemini, generic
from memtoll.proxy.wire.dialects.dialect import Dialect, ResponseBuilder
from memtoll.proxy.wire.messages import plain_inputs
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.usage import as_count
from memtoll.proxy.wire.values import Object, as_object, objects, pick


def _batched(request: Any) -> list[Message]:
    return gemini.turn(as_object(request).get("content"))


def _instance(instance: Any) -> list[Message]:
    return plain_inputs(as_object(instance).get("content"))


def _recognises(document: Object) -> bool:
    first = objects(pick(document, "data", "predictions"))[:1]
    return any("embedding" in item or "embeddings" in item for item in (document, *first))


def _gather(builder: ResponseBuilder, document: Object) -> None:
    builder.identify(document.get("id"), document.get("model"))
    builder.set_usage(pick(document, "usage", "usageMetadata") or generic.stated_usage(document))
    if predictions := objects(document.get("predictions")):
        statistics = [as_object(as_object(each.get("embeddings")).get("statistics")) for each in predictions]
        builder.set_usage(
            {"prompt_tokens": sum(as_count(each.get("token_count")) or 0 for each in statistics)}
        )


DIALECT = Dialect(
    api="embeddings",
    path=re.compile(r"/embeddings(/multimodal)?$|:(embedContent|batchEmbedContents)$"),
    preamble={
        **dict.fromkeys(("input", "inputs", "inputText", "texts", "prompt"), plain_inputs),
        "content": gemini.turn,
    },
    turns={"requests": _batched, "instances": _instance},
    recognises=_recognises,
    gather=_gather,
)
