"""The table of APIs, and which of them a path belongs to."""

import re
from functools import lru_cache
from urllib.parse import unquote

from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.wire.dialects import anthropic, chat, completions, embeddings, gemini, generic, responses
from memtoll.proxy.wire.dialects.dialect import Dialect
from memtoll.proxy.wire.types import Api

DIALECTS: dict[Api, Dialect] = {
    module.DIALECT.api: module.DIALECT
    # A response is read by the first that recognises it, so the narrower shapes come first.
    for module in (completions, chat, responses, anthropic, embeddings, gemini, generic)
}

# POSTs that run no model, though their paths end as a model API's does.
_LOOKALIKES = re.compile(r"/(threads|conversations)/[^/]+/messages$|/count-tokens:rawPredict$")
# POSTs to other paths that run no model, though their responses may state a usage.
_NO_MODEL = re.compile(
    r"(count_tokens|input_tokens|:countTokens|:computeTokens|/(de)?tokeniz\w+|/cancel)$"
    r"|/(chat/completions|responses)/[^/]+$"
    r"|/(cachedContents|batches|files|uploads|fine_tuning|vector_stores|evals)(/|$)"
)
_MODEL_IN_PATH = re.compile(r"/(?:models|tunedModels)/(.+):\w+$|/(?:deployments|engines|model)/([^/]+)/")


def _route(path: str) -> str:
    return "/" + unquote(path.partition("?")[0]).strip("/")


@lru_cache(maxsize=256)
def classify(method: str, path: str) -> Api:
    """The API that a request's path names, under any gateway's prefix."""
    route = _route(path)
    if method != "POST" or _LOOKALIKES.search(route):
        return "other"
    return next((api for api, dialect in DIALECTS.items() if dialect.path.search(route)), "other")


def runs_no_model(method: str, path: str) -> bool:
    """Whether a request is known to run no model: a GET, a token count, an upload."""
    if classify(method, path) != "other":
        return False
    return method != "POST" or any(kind.search(_route(path)) for kind in (_LOOKALIKES, _NO_MODEL))


def model_in_path(path: str) -> str | None:
    """Gemini's, Vertex AI's and Bedrock's model, or Azure's deployment."""
    found = _MODEL_IN_PATH.search(_route(path))
    return escape_surrogates(found[1] or found[2]) if found else None
