"""Decide whether a request goes to the proxy, and with which headers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from . import Guard, journal
from .libraries import imported_libraries, recalled_in
from .settings import settings
from .stack import CallContext, current

_MAX_SITE_BYTES = 6000  # servers commonly refuse a header line above 8 KB
_MAX_RECALLED_BYTES = 900_000  # the proxy takes a header of 1 MiB


class Detour(NamedTuple):
    url: str
    headers: dict[str, str]
    """To be set on the request, replacing any of the same name."""


def detour(method: str, url: str, header_names: Iterable[str], body: object) -> Detour | None:
    """How to send a request for the proxy or for a captured host. None leaves the request alone."""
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
    else:
        if method.upper() == "POST":
            journal("service" if _is_for_a_service() else "passed", f"{authority}{path}")
        return None

    caller = current()
    headers["X-Memtoll-Site"] = _site(caller.frames)
    for kind in ("task", "owner"):
        # One in the base URL, as in `/t/arm=ace,task=7/v1`, is stronger than one that a rule found.
        if kind in caller.ids and not re.match(rf"(/t/[^/]*)*/t/([^/]*,)?{kind}=", path):
            headers[f"X-Memtoll-{kind.title()}"] = quote(caller.ids[kind], safe="")
    with Guard("looking for memory in a request"):
        headers["X-Memtoll-Observed"] = _observed(caller, body)
    given = {name.lower() for name in header_names}
    headers = {name: value for name, value in headers.items() if value and name.lower() not in given}
    target = f"{proxy}{path}{'?' if parts.query else ''}{parts.query}"
    return Detour(target, {**headers, "Host": urlsplit(proxy).netloc})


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
