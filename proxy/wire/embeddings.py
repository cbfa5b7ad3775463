"""Embeddings: OpenAI's, and Gemini's `embedContent` and `batchEmbedContents`."""

import re
from typing import Any

from memtoll.proxy.wire import gemini
from memtoll.proxy.wire.dialect import Dialect, Draft
from memtoll.proxy.wire.messages import plain_inputs
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.values import Object, as_object, objects, pick


def _batched(request: Any) -> list[Message]:
    return gemini.turn(as_object(request).get("content"))


def _recognises(document: Object) -> bool:
    first = objects(document.get("data"))[:1]
    return "embedding" in document or "embeddings" in document or any("embedding" in item for item in first)


def _gather(draft: Draft, document: Object) -> None:
    draft.identify(document.get("id"), document.get("model"))
    draft.report(pick(document, "usage", "usageMetadata"))
    if "prompt_eval_count" in document:  # Ollama's own API
        draft.report({"prompt_tokens": document["prompt_eval_count"]})


DIALECT = Dialect(
    api="embeddings",
    path=re.compile(r"/embeddings(/multimodal)?$|:(embedContent|batchEmbedContents)$"),
    preamble={"input": plain_inputs, "content": gemini.turn},
    turns={"requests": _batched},
    recognises=_recognises,
    gather=_gather,
)
