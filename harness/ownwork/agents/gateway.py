"""Model calls: the `openai` SDK, pointed at the study's proxy, with a purpose on every request."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from memtoll.proxy import tags
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.server.tag_parser import url_prefix

if TYPE_CHECKING:
    from openai import OpenAI

_EMBEDDING_BATCH = 64
_REQUEST_AT_FAULT = (400, 413, 422)


class CallFailed(MemtollError):
    """A model or a command gave no answer. That is never a wrong answer."""

    def __init__(self, message: str, *, this_task_only: bool = False) -> None:
        super().__init__(message)
        self.this_task_only = this_task_only
        """The request was at fault, as when it is too long, so other tasks may still succeed."""


@dataclass(frozen=True)
class Model:
    name: str
    parameters: Mapping[str, Any] = field(default_factory=dict)


@contextmanager
def connect(
    proxy_url: str,
    api_key: str,
    stream: bool,
    timeout: float,
    stop: threading.Event,
    owner: str | None = None,
) -> Iterator["Gateway"]:
    import openai  # a second's work, which `lock` and `review` need not pay

    # The proxy is on loopback, whatever HTTP_PROXY says, and speaks no TLS: loading certificates is slow.
    transport = openai.DefaultHttpxClient(trust_env=False, verify=False)
    with openai.OpenAI(
        base_url=f"{proxy_url}/v1", api_key=api_key, timeout=timeout, http_client=transport
    ) as client:
        yield Gateway(proxy_url, client, stream, stop, owner)


@contextmanager
def sdk_errors(purpose: str) -> Iterator[None]:
    """Turn the SDK's errors into `CallFailed`."""
    import openai

    try:
        yield
    except openai.APIStatusError as error:
        said = error.body.get("message") if isinstance(error.body, dict) else error.body
        raise CallFailed(
            f"The {purpose} call got status {error.status_code}: {str(said or error.message)[:300]}",
            this_task_only=error.status_code in _REQUEST_AT_FAULT,
        ) from error
    except openai.OpenAIError as error:
        raise CallFailed(f"The {purpose} call failed: {error}") from error


@contextmanager
def _response_errors(purpose: str) -> Iterator[None]:
    """`sdk_errors`, and the same for a response that breaks off or is not in the API's shape."""
    try:
        with sdk_errors(purpose):
            yield
    except CallFailed:
        raise
    except Exception as error:  # the SDK validates no response, and passes a stream's transport errors on
        raise CallFailed(
            f"The {purpose} call got a broken answer, or one not in OpenAI's form ({type(error).__name__}). "
            "Check that `upstream` is the API's base URL, which usually ends in /v1."
        ) from error


@dataclass(frozen=True)
class Gateway:
    proxy_url: str
    client: "OpenAI"
    stream: bool
    stop: threading.Event
    owner: str | None = None

    def _headers(self, purpose: str, task: str | None) -> dict[str, str]:
        """Every call asks for these first, so a long build also ends when the study is stopped."""
        if self.stop.is_set():
            raise CallFailed("The study was stopped.")
        return tags.headers(purpose=purpose, task=task, owner=self.owner)

    def base_url(self, purpose: str, task: str | None) -> str:
        """For a client that is not ours: an address that tags whatever is sent to it."""
        given = {"purpose": purpose, "task": task, "owner": self.owner}
        prefix = url_prefix({name: value for name, value in given.items() if value})
        return f"{self.proxy_url}{prefix}/v1"

    def chat(self, model: Model, prompt: str, purpose: str, task: str | None = None) -> str:
        request: dict[str, Any] = {
            "model": model.name,
            "messages": [{"role": "user", "content": prompt}],
            "extra_body": dict(model.parameters),
            "extra_headers": self._headers(purpose=purpose, task=task),
        }
        with _response_errors(purpose):
            if not self.stream:
                return str(self.client.chat.completions.create(**request).choices[0].message.content or "")
            chunks = self.client.chat.completions.create(
                stream=True, stream_options={"include_usage": True}, **request
            )
            # The proxy ends a stream that broke off with an error event, which the SDK raises.
            choices = [chunk.choices[0] for chunk in chunks if chunk.choices]
            return "".join(choice.delta.content or "" for choice in choices if choice.delta)

    def embed(
        self, model: str, texts: Sequence[str], purpose: str, task: str | None = None
    ) -> list[list[float]]:
        """Some services take only a few texts at once, so a batch that is turned down is halved."""
        vectors: list[list[float]] = []
        size = _EMBEDDING_BATCH
        while batch := list(texts[len(vectors) : len(vectors) + size]):
            try:
                vectors += self._embed_batch(model, batch, purpose, task)
            except CallFailed as error:
                if not error.this_task_only or len(batch) == 1:
                    raise
                size = len(batch) // 2
        return vectors

    def _embed_batch(self, model: str, batch: list[str], purpose: str, task: str | None) -> list[list[float]]:
        with _response_errors(purpose):
            headers = self._headers(purpose=purpose, task=task)
            found = self.client.embeddings.create(model=model, input=batch, extra_headers=headers).data
            vectors = [item.embedding for item in sorted(found, key=lambda item: item.index or 0)]
        if len(found) != len(batch):
            raise CallFailed(f"The {purpose} call got {len(found)} embeddings for {len(batch)} texts.")
        return vectors
