"""Where a call goes, and whose key goes with it.

Invariants:
- The destination's host comes from the configuration, and a request only chooses among those. Only the hook
  of a command that memtoll started may name another, which it proves with `hook_key`.
- The client's key reaches a host that it was not meant for only where the user said so.
"""

import fnmatch
import functools
import os
import re
from collections.abc import Iterator
from secrets import compare_digest, token_hex
from urllib.parse import quote

from msgspec import Struct
from yarl import URL

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.secrets import basic_authorization, public_url, split_credentials, url_credentials
from memtoll.proxy.common.urls import parse_base_url, parse_host, parse_origin, same_origin
from memtoll.proxy.rules.model import Route
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.refusal import Refusal

_GEMINI_MODEL = re.compile(r"(?<=/models/)[^/:]+(?=:)")
_ENDS_IN_VERSION = re.compile(r"/v\d\w*$")
# Anthropic's and Gemini's SDKs add the version to the path, so their base URLs are written without one.
_ADDS_VERSION = re.compile(r"/v1/(messages|models/[^/]+:)")


class Destination(Struct, frozen=True, kw_only=True):
    url: URL
    public_url: str
    route: Route | None
    forwards_key: bool
    """Whether the client's credentials go along."""
    key: str | None
    """The gateway's key, which takes their place."""
    basic_authorization: str | None


def _join(base: URL, path: str, is_anthropic: bool) -> str:
    """`/v1/REST` goes below `base`; any other path goes below `base` less a final `/v1`."""
    root = base.raw_path.rstrip("/")
    if (is_anthropic or _ADDS_VERSION.match(path)) and not _ENDS_IN_VERSION.search(root):
        return root + path
    return root + path[3:] if path == "/v1" or path.startswith("/v1/") else root.removesuffix("/v1") + path


def _is_host_of(host: str, origin: URL) -> bool:
    name, port = parse_host(host)
    return name == origin.raw_host and port in (None, origin.port)


def _gateway_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise InputError(f"A route takes the gateway's key from {variable}, which holds none. Export it.")
    return key


class Router:
    def __init__(self, config: ProxyConfig) -> None:
        self._routes = config.rules.route
        self._upstream = parse_base_url(config.upstream, "The upstream") if config.upstream else None
        self._captures = {
            host: parse_base_url(url, f"The destination of {host}") if url else None
            for host, url in config.captures.items()
        }
        self._targets = {
            route.to: parse_base_url(route.to, "A route's `to`") for route in self._routes if route.to
        }
        self._keys = {
            route.key_env: _gateway_key(route.key_env)
            for route in self._routes
            if route.key_env and config.goes_upstream
        }
        self.captured_hosts = tuple(
            dict.fromkeys([*self._captures, *(route.host.lower() for route in self._routes if route.host)])
        )
        for host in self.captured_hosts:
            parse_host(host)
        if config.goes_upstream and not (self.captured_hosts or any(self.base_urls())):
            raise InputError(
                "There is nowhere to send calls. Give the upstream's URL (what you had in OPENAI_BASE_URL), "
                "or a run to replay.",
                settings=("upstream", "replay"),
            )
        self.credentials = (
            *(credential for url in self.base_urls() for credential in url_credentials(url)),
            *(("key", key) for key in self._keys.values()),
        )
        """Those that the proxy holds itself, and that any caller can therefore spend."""
        self.hook_key = token_hex(16)
        self.captured = functools.lru_cache(maxsize=64)(self._captured)
        self.find = functools.lru_cache(maxsize=256)(self._find)

    def base_urls(self) -> Iterator[URL]:
        return filter(None, [self._upstream, *self._captures.values(), *self._targets.values()])

    def _captured(self, text: str) -> URL:
        """The origin that `X-Memtoll-Host` names, if it is captured or `hook_key` follows it."""
        named, _, key = text.partition(" ")
        is_from_hook = key.isascii() and compare_digest(key, self.hook_key)
        origin = parse_origin(named if is_from_hook else text)
        if origin is None:
            raise Refusal(400, "bad_tag", "X-Memtoll-Host is not an origin. Write https://host[:port].")
        if not (is_from_hook or any(_is_host_of(host, origin) for host in self.captured_hosts)):
            name = origin.raw_authority
            raise Refusal(
                403, "host_not_captured", f"{name} is not captured. Add it to the captured hosts.", "capture"
            )
        return origin

    def _find(self, origin: URL | None, target: str, is_anthropic: bool = False) -> Destination:
        """`origin` is None for a call that addressed the proxy itself."""
        path = target.partition("?")[0]
        route = next((route for route in self._routes if self._applies(route, origin, path)), None)
        base, forwards_key = self._base(origin, route)
        if base is not origin:  # at its own host, a path is right as it stands
            below = route and route.to_path
            path = (
                f"{base.raw_path.rstrip('/')}/{below.lstrip('/')}"
                if below
                else _join(base, path, is_anthropic)
            )
        if route and route.model:
            path = _GEMINI_MODEL.sub(quote(route.model, safe=""), path)
        key = self._keys[route.key_env] if route and route.key_env else None
        forwards_key = forwards_key and key is None
        query = (target if forwards_key else split_credentials(target)[0]).partition("?")[2]
        own = query.split("&")
        items = [*own, *(item for item in base.raw_query_string.split("&") if item not in own)]
        query = "&".join(filter(None, items)) if base.raw_query_string else query
        root = str(base.origin())
        url = URL(f"{root}{path or '/'}{'?' if query else ''}{query}", encoded=True)
        return Destination(
            url=url,
            public_url=public_url(url),
            route=route,
            forwards_key=forwards_key,
            key=key,
            basic_authorization=basic_authorization(base),
        )

    @staticmethod
    def _applies(route: Route, origin: URL | None, path: str) -> bool:
        same_host = _is_host_of(route.host, origin) if route.host and origin else not (route.host or origin)
        return same_host and fnmatch.fnmatchcase(path, route.path)

    def _base(self, origin: URL | None, route: Route | None) -> tuple[URL, bool]:
        """The base URL, and whether the client's key may go there."""
        if origin is not None:
            most_exact_first = sorted(self._captures.items(), key=lambda capture: -len(capture[0]))
            if given := next(
                (url for host, url in most_exact_first if url and _is_host_of(host, origin)), None
            ):
                return given, True
        meant = origin or self._upstream
        if route is not None and (base := self._targets[route.to] if route.to else self._upstream):
            return base, route.forward_key or meant is None or same_origin(base, meant)
        if meant is None:
            raise Refusal(
                404, "no_upstream", "This call is for no captured host. Give memtoll an upstream.", "upstream"
            )
        return meant, True
