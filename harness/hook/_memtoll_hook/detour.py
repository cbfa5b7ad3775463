"""Decide whether a request goes to the proxy, and with which headers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from . import journal
from .settings import settings
from .stack import current

_MAX_SITE_BYTES = 6000  # servers commonly refuse a header line above 8 KB
# A task in the base URL, as in `/t/arm=ace,task=7/v1`, is stronger than one that a rule found.
_TASK_IN_URL = re.compile(r"(/t/[^/]*)*/t/([^/]*,)?task=")


class Detour(NamedTuple):
    url: str
    headers: dict[str, str]
    """To be set on the request, replacing any of the same name."""


def detour(method: str, url: str, header_names: Iterable[str]) -> Detour | None:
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
            journal("passed", f"{authority}{path}")
        return None

    caller = current()
    headers["X-Memtoll-Site"] = _site(caller.frames)
    if caller.task and not _TASK_IN_URL.match(path):
        headers["X-Memtoll-Task"] = quote(caller.task, safe="")
    given = {name.lower() for name in header_names}
    headers = {name: value for name, value in headers.items() if value and name.lower() not in given}
    target = f"{proxy}{path}{'?' if parts.query else ''}{parts.query}"
    return Detour(target, {**headers, "Host": urlsplit(proxy).netloc})


def _site(frames: Iterable[str]) -> str:
    site = ",".join(quote(frame, safe=":", errors="backslashreplace") for frame in frames)
    return site if len(site) <= _MAX_SITE_BYTES else site[:_MAX_SITE_BYTES].rpartition(",")[0]
