"""The table of APIs, and which of them a path belongs to."""

import re
from functools import lru_cache
from urllib.parse import unquote

from memtoll.proxy.text import storable
from memtoll.proxy.wire import anthropic, chat, completions, embeddings, gemini, generic, responses
from memtoll.proxy.wire.dialect import Dialect
from memtoll.proxy.wire.types import Api

DIALECTS: dict[Api, Dialect] = {
    module.DIALECT.api: module.DIALECT
    # A response is read by the first that recognises it, so the narrower shapes come first.
    for module in (completions, chat, responses, anthropic, embeddings, gemini, generic)
}

# POSTs that run no model, though their paths or the usage in their responses may look as if they did.
_NO_MODEL = re.compile(
    r"(count_tokens|count-tokens(:rawPredict)?|input_tokens|:countTokens|:computeTokens|/(de)?tokeniz\w+|/cancel)$"
    r"|/(threads|conversations)/[^/]+/messages$|/(chat/completions|responses)/(?!compact$)[^/]+$"
    r"|/(cachedContents|batches|files|uploads|fine_tuning|vector_stores|evals)(/|$)"
)
_MODEL_IN_PATH = re.compile(r"/(?:models|tunedModels)/(.+):\w+$|/(?:deployments|engines|model)/([^/]+)/")


def _route(path: str) -> str:
    return "/" + unquote(path.partition("?")[0]).strip("/")


def may_run_a_model(method: str, path: str) -> bool:
    """False for what is known not to: a GET, a token count, the upkeep of files and batches."""
    return method == "POST" and not _NO_MODEL.search(_route(path))


@lru_cache(maxsize=256)
def classify(method: str, path: str) -> Api:
    """The API that a request's path names, under any gateway's prefix."""
    if not may_run_a_model(method, path):
        return "other"
    route = _route(path)
    return next((api for api, dialect in DIALECTS.items() if dialect.path.search(route)), "other")


def model_in_path(path: str) -> str | None:
    """Gemini's, Vertex AI's and Bedrock's model, or Azure's deployment."""
    found = _MODEL_IN_PATH.search(_route(path))
    return storable(found[1] or found[2]) if found else None
