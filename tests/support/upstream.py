"""A scriptable upstream on loopback.

    with Upstream() as upstream:              # answers chat (plain or streamed) and embeddings
        upstream.script(Reply(status=429), chat_reply("hi"))    # the next two answers
        ...                                   # call upstream.base_url
        upstream.requests[0].json

`Upstream(answer)` takes a function from `Received` to `Reply`, or to the text of a chat completion.
"""

import itertools
import json
import socket
import struct
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENT_STREAM = {"Content-Type": "text/event-stream"}


@dataclass
class Received:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: bytes | dict = b""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})
    chunks: Iterable[bytes] | None = None
    """Sent in place of `body`, one at a time. A generator may wait between them."""
    cut: bool = False
    """Close the socket before the body's end."""
    reset: bool = False
    """Reset the socket in place of answering."""


def _usage(usage):
    return {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}


def chat_reply(text="hi", usage=(100, 10), model="m"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    body = {"id": "chat-1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
    return Reply(body | ({"usage": _usage(usage)} if usage else {}))


def chat_events(text="hi", usage=(100, 10), model="m"):
    """A streamed chat completion: the text, the finish reason, any usage, and `[DONE]`."""
    head = {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": model}
    chunks = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        *([{"choices": [], "usage": _usage(usage)}] if usage else []),
    ]
    return [f"data: {json.dumps(head | chunk)}\n\n".encode() for chunk in chunks] + [b"data: [DONE]\n\n"]


def stream_reply(chunks, **options):
    return Reply(**{"headers": EVENT_STREAM, "chunks": chunks, **options})


def model_reply(request, text="hi", usage=(100, 10)):
    """What an OpenAI-compatible gateway would answer."""
    try:
        body = request.json
        model = body.get("model", "m")
    except (ValueError, AttributeError):
        return Reply({"text": text})
    if request.path.endswith("/embeddings"):
        texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
        data = [{"object": "embedding", "index": i, "embedding": [0.6, 0.8]} for i in range(len(texts))]
        tokens = {"prompt_tokens": usage[0], "total_tokens": usage[0]}
        return Reply({"object": "list", "model": model, "data": data, "usage": tokens})
    if body.get("stream"):
        asked = (body.get("stream_options") or {}).get("include_usage")
        return stream_reply(chat_events(text, usage if asked else None, model))
    return chat_reply(text, usage, model)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _answer(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        reply = self.server.upstream.reply_to(Received(self.command, self.path, self.headers, body))
        self.close_connection |= reply.cut or reply.reset
        if reply.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.chunks is None:
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_header("Content-Length", str(len(body) + reply.cut))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in itertools.chain(filter(None, reply.chunks), [] if reply.cut else [b""]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = _answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class Upstream:
    """With no `answer`, the Nth request gets the text `answer N`. `tls` is a server's `SSLContext`."""

    def __init__(self, answer=None, *, usage=(100, 10), tls=None):
        self.answer = answer
        self.usage = usage
        self.requests = []
        self._script = deque()
        self._arrived = threading.Condition()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.upstream = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.base_url = f"{self.url}/v1"

    def script(self, *replies):
        self._script.extend(replies)

    def wait_for(self, count):
        """Block until that many requests have arrived."""
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.requests) >= count, timeout=60)

    def reply_to(self, request):
        with self._arrived:
            self.requests.append(request)
            number = len(self.requests)
            reply = self._script.popleft() if self._script else None
            self._arrived.notify_all()
        reply = reply or (self.answer(request) if self.answer else f"answer {number}")
        return model_reply(request, reply, self.usage) if isinstance(reply, str) else reply

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
