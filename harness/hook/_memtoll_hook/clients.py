"""Patch each HTTP client just above its sockets, so that its retries, auth and redirects work as before.

The proxy gets a copy of the request, and gets it directly, whatever `HTTP_PROXY` the client was set up with.
"""

from __future__ import annotations

from functools import wraps
from typing import Any

from . import Guard, journal
from .detour import detour


def _altered(original: Any, **changes: Any) -> Any:
    """A shallow copy. `copy.copy` would leave out what these classes do not pickle, such as a body."""
    copy = object.__new__(type(original))
    vars(copy).update(vars(original), **changes)
    return copy


def patch_httpx(httpx: Any) -> None:
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def reroute(transport: Any, request: Any, plain_class: Any) -> tuple[Any, Any]:
        with Guard(f"redirecting {httpx.__name__}"):
            if way := detour(
                request.method, str(request.url), request.headers, vars(request).get("_content")
            ):
                moved = _altered(request, url=httpx.URL(way.url), headers=request.headers.copy())
                moved.headers.update(way.headers)
                if not _is_direct(transport):
                    # It keeps no connection open and speaks no TLS, so it needs no closing and no roots.
                    transport = plain_class(verify=False, limits=httpx.Limits(max_keepalive_connections=0))
                return transport, moved
        return transport, request

    @wraps(send)
    def handle_request(self: Any, request: Any) -> Any:
        return send(*reroute(self, request, httpx.HTTPTransport))

    @wraps(send_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        return await send_async(*reroute(self, request, httpx.AsyncHTTPTransport))

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
    journal("patched", httpx.__name__)


def _is_direct(transport: Any) -> bool:
    """Whether an httpx transport speaks HTTP/1.1 over TCP to whichever host the URL names."""
    pool = getattr(transport, "_pool", None)
    return (
        type(pool).__name__ in ("ConnectionPool", "AsyncConnectionPool")
        and getattr(pool, "_http1", False)
        and not any(getattr(pool, name, None) for name in ("_uds", "_proxy", "_local_address"))
    )


def patch_requests(adapters: Any) -> None:
    send = adapters.HTTPAdapter.send

    @wraps(send)
    def rerouting_send(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        moved = None
        with Guard("redirecting requests"):
            if way := detour(request.method, request.url, request.headers, request.body):
                moved = request.copy()
                moved.url = way.url
                moved.headers.update(way.headers)
        if moved is None:
            return send(self, request, *args, **kwargs)
        options = {**dict(zip(("stream", "timeout"), args)), **kwargs, "proxies": {}}
        response = send(self, moved, **options)
        response.request, response.url = request, request.url
        return response

    adapters.HTTPAdapter.send = rerouting_send
    journal("patched", "requests")


def patch_aiohttp(reqrep: Any) -> None:
    build = reqrep.ClientRequest.__init__

    @wraps(build)
    def rerouting_build(self: Any, method: str, url: Any, *args: Any, **options: Any) -> None:
        with Guard("redirecting aiohttp"):
            headers = reqrep.CIMultiDict(options.get("headers") or {})
            data = options.get("data")
            if way := detour(method, str(url), headers, getattr(data, "_value", data)):
                headers.update(way.headers)
                url = reqrep.URL(way.url, encoded=True)
                options.update({name: None for name in options if name.startswith("proxy")}, headers=headers)
        build(self, method, url, *args, **options)

    reqrep.ClientRequest.__init__ = rerouting_build
    journal("patched", "aiohttp")


def patch_botocore(httpsession: Any) -> None:
    """The request is signed by now. The proxy sends it on with the host, path and body that were signed."""
    send = httpsession.URLLib3Session.send

    @wraps(send)
    def rerouting_send(self: Any, request: Any) -> Any:
        rerouted = None
        with Guard("redirecting botocore"):
            if way := detour(request.method, request.url, request.headers, request.body):
                headers = request.headers.copy()
                headers.update(way.headers)
                direct = _altered(self, _proxy_config=httpsession.ProxyConfiguration())
                rerouted = direct, _altered(request, url=way.url, headers=headers)
        return send(*(rerouted or (self, request)))

    httpsession.URLLib3Session.send = rerouting_send
    journal("patched", "botocore")


def patch_urllib(urllib: Any) -> None:
    send = urllib.OpenerDirector._open

    @wraps(send)
    def rerouting_open(self: Any, request: Any, data: Any = None) -> Any:
        moved = None
        with Guard("redirecting urllib"):
            headers = dict(request.header_items())
            if way := detour(request.get_method(), request.full_url, headers, request.data):
                moved = urllib.Request(way.url, request.data, {**headers, **way.headers})
                moved.method, moved.timeout = request.get_method(), request.timeout
        if moved is None:
            return send(self, request, data)
        response = urllib.HTTPHandler().http_open(moved)
        response.url = request.full_url
        return response

    urllib.OpenerDirector._open = rerouting_open
    journal("patched", "urllib")
