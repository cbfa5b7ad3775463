"""The stand-in's side of the OpenAI API: chat completions, plain and streamed, and embeddings."""

import base64
import json
import struct
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from memtoll.harness.standin.model import embed, reply
from memtoll.proxy.accounting.tokens import count_tokens

MODEL = "stand-in"
EMBEDDING_MODEL = "stand-in-embedding"
_CHUNK_CHARACTERS = 24

Json = dict[str, Any]


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _completion(request: Json) -> Json:
    messages = [_text(message) for message in request["messages"]]
    answer = reply(messages)
    prompt_tokens, answer_tokens = sum(map(count_tokens, messages)), count_tokens(answer)
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": MODEL,
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        ],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": answer_tokens,
            "total_tokens": prompt_tokens + answer_tokens,
        },
    }


def _events(completion: Json, with_usage: bool) -> Iterator[str]:
    head = {key: completion[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    answer = completion["choices"][0]["message"]["content"]
    pieces = [answer[at : at + _CHUNK_CHARACTERS] for at in range(0, len(answer), _CHUNK_CHARACTERS)]
    for delta in [{"role": "assistant"}, *({"content": piece} for piece in pieces), {}]:
        choice = {"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}
        yield json.dumps(head | {"choices": [choice]})
    if with_usage:
        yield json.dumps(head | {"choices": [], "usage": completion["usage"]})
    yield "[DONE]"


def _embeddings(request: Json) -> Json:
    texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
    vectors: list[Any] = [embed(text) for text in texts]
    if request.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{len(row)}f", *row)).decode() for row in vectors]
    tokens = sum(map(count_tokens, texts))
    return {
        "object": "list",
        "model": EMBEDDING_MODEL,
        "data": [{"object": "embedding", "index": at, "embedding": row} for at, row in enumerate(vectors)],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the client left
            super().handle()

    def do_GET(self) -> None:
        self._refuse(404, "The stand-in model serves POST /v1/chat/completions and /v1/embeddings only.")

    def do_POST(self) -> None:
        path = self.path.partition("?")[0]
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if path.endswith("/embeddings"):
                self._send(200, _embeddings(request))
            elif not path.endswith("/chat/completions"):
                self.do_GET()
            elif request.get("stream"):
                with_usage = (request.get("stream_options") or {}).get("include_usage", False)
                events = _events(_completion(request), with_usage)
                self._send(200, "".join(f"data: {event}\n\n" for event in events))
            else:
                self._send(200, _completion(request))
        except (ValueError, LookupError, TypeError, AttributeError):
            self.close_connection = True
            self._refuse(400, "The stand-in model needs a JSON body with text in `messages` or `input`.")

    def _send(self, status: int, body: Json | str) -> None:
        """Text is a stream of events. The whole answer is known at once, so it goes in one piece."""
        is_stream = isinstance(body, str)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Memtoll-Stand-In", "1")
        self.end_headers()
        self.wfile.write(data)

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, {"error": {"message": message, "type": "invalid_request_error"}})

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the proxy keeps the record."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # a study's workers all connect at once


@contextmanager
def serve(port: int = 0) -> Iterator[str]:
    """Serve the stand-in model on loopback, and give its base URL."""
    with _Server(("127.0.0.1", port), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
