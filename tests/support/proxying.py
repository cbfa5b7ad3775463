"""A plain client for the proxy's tests, which shows exactly what arrived."""

import http.client
import json
import time
from contextlib import closing
from dataclasses import dataclass
from email.message import Message

import zstandard

from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.runs import read_runs

CHAT = "/v1/chat/completions"
KEY = "sk-planted-4f9c1e7a2b8d6035"


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.json["choices"][0]["message"]["content"]

    @property
    def code(self):
        return self.json["error"]["code"]


def prompt(text="hello", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **fields}


def begin(proxy, body=None, path=CHAT, headers=None, method="POST", **tags):
    """Send a request and return its open connection. A str is a prompt, a dict is JSON."""
    body = prompt() if body is None else prompt(body) if isinstance(body, str) else body
    sent = {"Content-Type": "application/json", **(headers or {})}
    sent |= {f"X-Memtoll-{name}": str(value) for name, value in tags.items()}
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
    connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body, sent)
    return connection


def finish(connection):
    with closing(connection):
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def send(proxy, *arguments, **options):
    return finish(begin(proxy, *arguments, **options))


def read_event(response):
    return response.readline() + response.readline()


def run_starts(store):
    return sorted((start for run in read_runs(store).values() for start in run.starts), key=lambda s: s.at)


def calls_in(store, run=None):
    records = (record for segment in store.segments(run) for record in SegmentReader(segment))
    return [record for record in records if isinstance(record, Call)]


def everything_in(store):
    """Every byte in the store, with the tape decompressed."""
    found = []
    for path in filter(lambda path: path.is_file(), store.root.rglob("*")):
        data = path.read_bytes()
        is_tape = path.parent == store.tape
        found.append(zstandard.ZstdDecompressor().decompressobj().decompress(data) if is_tape else data)
    return b"".join(found)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def assert_never_retried(answer):
    """By the SDKs' rules, and by those of runners that search an error's text."""
    assert 400 <= answer.status < 500 and answer.status not in (408, 409, 429)
    assert answer.headers["X-Should-Retry"] == "false"
    assert not any(word in answer.body.lower() for word in (b"503", b"connection", b"timeout"))
