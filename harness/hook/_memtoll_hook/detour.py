"""Decide whether a request goes to the proxy, and with which headers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from . import Guard, journal
from .libraries import imported_libraries, recalled_in
from .settings import settings
from .stack import CallContext, current

_MAX_SITE_BYTES = 6000  # servers commonly refuse a header line above 8 KB
_MAX_RECALLED_BYTES = 900_000  # the proxy takes a header of 1 MiB
_OLLAMA_PORT = 11434
_OLLAMA_PATH = re.compile(r"/api/(chat|generate|embed|embeddings)$")
_BEDROCK_PATH = re.compile(r"/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream)$")


class Detour(NamedTuple):
    url: str
    headers: dict[str, str]
    """To be set on the request, replacing any of the same name."""


def detour(method: str, url: str, own_headers: Mapping[str, object], body: object) -> Detour | None:
    """How to send a request for the proxy, a captured host, Ollama or Bedrock. None leaves it alone."""
    given = {name.lower(): value for name, value in own_headers.items()}
    proxy, hosts = settings().proxy, settings().hosts
    parts = urlsplit(url)
    authority = parts.netloc.rpartition("@")[2].lower()
    port = parts.port or (443 if parts.scheme == "https" else 80)
    path = parts.path or "/"
    if f"{parts.scheme}://{authority}" == proxy:
        headers = {}
    elif parts.hostname in hosts or f"{parts.hostname}:{port}" in hosts:
        headers = {"X-Memtoll-Host": f"{parts.scheme}://{authority}"}
        path = settings().prefix + path
    elif settings().key and method.upper() == "POST" and _is_ollama_or_bedrock(parts, given):
        headers = {"X-Memtoll-Host": f"{parts.scheme}://{authority} {settings().key}"}
        path = settings().prefix + path
    else:
        if method.upper() == "POST":
            journal(_kind_of_post(body), f"{authority}{path}")
        elif "sec-websocket-key" in given:
            note_socket(url)
        return None

    caller = current()
    headers["X-Memtoll-Site"] = _site(caller.frames)
    for kind in ("task", "owner"):
        # One in the base URL, as in `/t/arm=ace,task=7/v1`, is stronger than one that a rule found.
        if kind in caller.ids and not re.match(rf"(/t/[^/]*)*/t/([^/]*,)?{kind}=", path):
            headers[f"X-Memtoll-{kind.title()}"] = quote(caller.ids[kind], safe="")
    with Guard("looking for memory in a request"):
        headers["X-Memtoll-Observed"] = _observed(caller, body)
    headers = {name: value for name, value in headers.items() if value and name.lower() not in given}
    target = f"{proxy}{path}{'?' if parts.query else ''}{parts.query}"
    return Detour(target, {**headers, "Host": urlsplit(proxy).netloc})


def _is_ollama_or_bedrock(url: SplitResult, headers: Mapping[str, object]) -> bool:
    """Whether a POST is a model call to one of them. Their clients read no base URL that memtoll sets."""
    client = str(headers.get("user-agent", ""))
    if _OLLAMA_PATH.search(url.path):
        return "ollama-python" in client or url.port == _OLLAMA_PORT
    is_aws = "Botocore" in client or "bedrock-runtime" in (url.hostname or "")
    return is_aws and _BEDROCK_PATH.search(url.path) is not None


def note_socket(url: str) -> None:
    """One that is opened to the proxy is refused there, and so goes round nothing."""
    parts = urlsplit(url)
    authority = parts.netloc.rpartition("@")[2].lower()
    if authority != urlsplit(settings().proxy).netloc:
        journal("socket", f"{authority}{parts.path}")


def _kind_of_post(body: object) -> str:
    if _is_for_a_service():
        return "service"
    text = body.encode(errors="replace") if isinstance(body, str) else body
    return "named-model" if isinstance(text, (bytes, bytearray)) and b'"model"' in text else "passed"


def _is_for_a_service() -> bool:
    """Whether the client of a hosted memory makes this request."""
    clients = tuple(client for each in settings().libraries for client in each["clients"])
    return any(frame.startswith(clients) for frame in current().frames[:1])


def _observed(caller: CallContext, body: object) -> str:
    """The fields of `Observed` in `proxy/store/records.py`, as JSON; or nothing."""
    import json

    recalled = recalled_in(body)
    while len(json.dumps(recalled)) > _MAX_RECALLED_BYTES:
        recalled = recalled[len(recalled) // 4 + 1 :]
    seen = {
        "libraries": imported_libraries(),
        "thread": caller.ids.get("thread"),
        "user": caller.ids.get("user"),
        "worker": caller.worker,
        "is_queued": caller.is_queued,
        "recalled": recalled,
    }
    return json.dumps({name: value for name, value in seen.items() if value}) if any(seen.values()) else ""


def _site(frames: Iterable[str]) -> str:
    site = ",".join(quote(frame, safe=":", errors="backslashreplace") for frame in frames)
    return site if len(site) <= _MAX_SITE_BYTES else site[:_MAX_SITE_BYTES].rpartition(",")[0]
