"""The HTTP client for upstreams. It adds nothing, decodes nothing and follows nothing."""

import functools
import os
import ssl
import urllib.request
from contextlib import suppress

import aiohttp
from aiohttp import hdrs
from multidict import CIMultiDict
from yarl import URL

from memtoll.proxy.common.urls import is_loopback

# Servers commonly drop an idle socket after five seconds. A call sent just then would be lost.
_KEEP_ALIVE_S = 4.0
_MAX_HEADER_BYTES = 64 << 10
_AUTOMATIC_HEADERS = (hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.CONTENT_TYPE, hdrs.USER_AGENT)
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class UpstreamClient:
    """Make and use it on the proxy's event loop."""

    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_MAX_HEADER_BYTES,
        )
        self._proxy_for = functools.lru_cache(maxsize=64)(_proxy_for)

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        """The system's authorities (or `SSL_CERT_FILE`'s), and those that the user's own clients trust."""
        import certifi

        context = ssl.create_default_context()
        bundles = [os.environ.get(name) for name in _CA_VARIABLES]
        for bundle in filter(None, [*bundles, None if "SSL_CERT_FILE" in os.environ else certifi.where()]):
            with suppress(OSError):  # a stale variable; if it matters, the handshake will say so
                context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
        return context

    async def send(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes
    ) -> aiohttp.ClientResponse:
        return await self.session.request(
            method,
            url,
            headers=headers,
            skip_auto_headers=[name for name in _AUTOMATIC_HEADERS if name not in headers] or None,
            data=body or None,
            allow_redirects=False,
            proxy=self._proxy_for(url.scheme, url.raw_host or "", url.port),
            ssl=self._tls if url.scheme == "https" else True,
        )


def _proxy_for(scheme: str, host: str, port: int | None) -> URL | None:
    """From `HTTPS_PROXY` and the like. aiohttp's own reading of them would also send keys from `.netrc`."""
    if is_loopback(host) or urllib.request.proxy_bypass(f"{host}:{port}"):
        return None
    proxies = urllib.request.getproxies()
    if not (address := proxies.get(scheme) or proxies.get("all")):
        return None
    with suppress(ValueError):
        proxy = URL(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https"):
            return proxy
    raise aiohttp.InvalidURL("", f"{scheme.upper()}_PROXY or ALL_PROXY must name an HTTP proxy")
