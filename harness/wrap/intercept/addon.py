"""The script that `mitmdump` runs for `--intercept`, in its own environment. memtoll never imports it."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mitmproxy import connection, ctx

_SETTINGS = json.loads(os.environ["MEMTOLL_INTERCEPT"])
_PROXY = urlsplit(_SETTINGS["proxy"])
_PROXY_ADDRESS = (_PROXY.hostname, _PROXY.port)
_IDLE_S = 24 * 3600  # by default a connection is dropped after ten silent minutes, which a batch call exceeds


def _is_captured(host: str, port: int) -> bool:
    return host.lower() in _SETTINGS["hosts"] or f"{host.lower()}:{port}" in _SETTINGS["hosts"]


def running() -> None:
    decrypted = [rf"^{re.escape(host)}(:\d+)?$" for host in _SETTINGS["hosts"]]
    ctx.options.update(
        allow_hosts=decrypted or ["$^"],  # an empty list would allow every host
        connection_strategy="lazy",
        upstream_cert=False,
        upstream_auth=os.environ["MEMTOLL_INTERCEPT_LOGIN"] or None,
        onboarding=False,
        http2=False,
    )
    ctx.options.update_known(tcp_timeout=_IDLE_S)
    ready = Path(os.environ["MEMTOLL_INTERCEPT_READY"])
    draft = ready.with_suffix(".new")
    draft.write_text(str(ctx.master.addons.get("proxyserver").listen_addrs()[0][1]))
    draft.rename(ready)


def requestheaders(flow: Any) -> None:
    request = flow.request
    if not _is_captured(request.host, request.port):
        return
    usual_port = 443 if request.scheme == "https" else 80
    port = "" if request.port == usual_port else f":{request.port}"
    request.headers["X-Memtoll-Host"] = f"{request.scheme}://{request.host}{port}"
    request.scheme = "http"
    request.host, request.port = _PROXY_ADDRESS
    request.path = _SETTINGS["prefix"] + request.path
    flow.server_conn = connection.Server(address=_PROXY_ADDRESS)  # and so not by way of an onward proxy


def responseheaders(flow: Any) -> None:
    flow.response.stream = True


def server_connect(data: Any) -> None:
    if data.server.address != _PROXY_ADDRESS and _is_captured(*data.server.address[:2]):
        data.server.error = "memtoll captures this host, and can only record HTTP requests to it"
