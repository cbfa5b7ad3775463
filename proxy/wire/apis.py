"""The table of APIs, and which of them a path belongs to."""

import re
from functools import lru_cache
from urllib.parse import unquote

from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.wire.dialects import (
    anthropic,
    bedrock,
    chat,
    completions,
    embeddings,
    gemini,
    generic,
    ollama,
    responses,
)
from memtoll.proxy.wire.dialects.dialect import Dialect
from memtoll.proxy.wire.types import Api

DIALECTS: dict[Api, Dialect] = {
    module.DIALECT.api: module.DIALECT
    # A response is read by the first that recognises it, so the narrower shapes come first.
    for module in (completions, chat, responses, anthropic, embeddings, gemini, bedrock, ollama, generic)
}

# POSTs that run no model, though their paths end as a model API's does.
_LOOKALIKES = re.compile(r"/(threads|conversations)/[^/]+/messages$|/count-tokens:rawPredict$")
# POSTs to other paths that run no model, though their responses may state a usage.
_NO_MODEL = re.compile(
    r"(count_tokens|input_tokens|:countTokens|:computeTokens|/(de)?tokeniz\w+|/cancel)$"
    r"|/(chat/completions|responses)/[^/]+$"
    r"|/cachedContents/|/(batches|files|uploads|fine_tuning|vector_stores|evals)(/|$)"
    r"|/model/.+/count-tokens$|^/api/(show|pull|push|create|copy|blobs/.+)$|/sessions/sesn_[^/]+(/archive)?$"
)
# Paths that run a model at some services, and may mean anything at others.
_LIKELY: dict[Api, re.Pattern[str]] = {
    "bedrock": re.compile(r"/model/.+/converse(-stream)?$"),
    "ollama": re.compile(r"/api/(chat|generate)$"),
    "embeddings": re.compile(r"/embed$"),
    "gemini": re.compile(r"/cachedContents$"),
    "generic": re.compile(r"/model/.+/invoke(-with-response-stream)?$|/(rerank|interactions)$"),
}
_STARTS_WORK = re.compile(r"/v1/dreams$|/sessions/sesn_[^/]+/events$")
_MODEL_IN_PATH = re.compile(
    r"/(?:models|tunedModels)/(.+):\w+$|/model/(arn:.+)/[^/]+$|/(?:deployments|engines|model)/([^/]+)/"
)
VERSION_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
"""The request headers that choose the version or the features of an API, and so can change its answer."""


def _route(path: str) -> str:
    return "/" + unquote(path.partition("?")[0]).strip("/")


@lru_cache(maxsize=256)
def classify(method: str, path: str) -> Api:
    """The API that a request's path names, under any gateway's prefix."""
    route = _route(path)
    if method != "POST" or _LOOKALIKES.search(route):
        return "other"
    return next((api for api, dialect in DIALECTS.items() if dialect.path.search(route)), "other")


@lru_cache(maxsize=256)
def runs_no_model(method: str, path: str) -> bool:
    """Whether a request is known to run no model: a GET, a token count, an upload."""
    if classify(method, path) != "other":
        return False
    return method != "POST" or any(kind.search(_route(path)) for kind in (_LOOKALIKES, _NO_MODEL))


def likely_api(path: str) -> Api | None:
    """For a POST that `classify` does not know: the API that it is in, if it proves to be a model call."""
    route = _route(path)
    return next((api for api, paths in _LIKELY.items() if paths.search(route)), None)


def starts_work(path: str) -> bool:
    """Whether a POST sets one of Anthropic's managed agents to work, which is billed as it goes on."""
    return _STARTS_WORK.search(_route(path)) is not None


def is_rerank(path: str) -> bool:
    return _route(path).endswith("/rerank")


@lru_cache(maxsize=256)
def makes_cache(path: str) -> bool:
    """Whether a POST makes one of Gemini's caches, which is billed for its tokens and then by the hour."""
    return _route(path).endswith("/cachedContents")


def model_in_path(path: str) -> str | None:
    """Gemini's, Vertex AI's and Bedrock's model, or Azure's deployment."""
    found = _MODEL_IN_PATH.search(_route(path))
    return escape_surrogates(found[1] or found[2] or found[3]) if found else None
