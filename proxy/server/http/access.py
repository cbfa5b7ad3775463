"""Who may use the proxy."""

import hmac
from collections.abc import Sequence

from aiohttp import web

from memtoll.proxy.common.urls import is_loopback, parse_origin
from memtoll.proxy.server.refusal import Refusal


def check_token(token: str, presented: Sequence[str]) -> None:
    expected = token.encode()
    if not any(hmac.compare_digest(text.encode("utf-8", "replace"), expected) for text in presented):
        raise Refusal(
            401,
            "token_required",
            "This proxy needs its token. Send it as X-Memtoll-Token, or use the base URL /t/token=TOKEN/v1.",
        )


def check_not_a_web_page(request: web.BaseRequest) -> None:
    """Refuse calls from a browser: by their `Origin`, or after DNS rebinding, by their `Host`."""
    headers = request.headers
    addressed = parse_origin(f"http://{headers.get('Host', '')}")
    if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
        raise Refusal(
            403, "web_page", "This proxy holds the gateway's key, so it takes no calls from web pages."
        )
    if addressed is None or not is_loopback(addressed.host or ""):
        raise Refusal(
            403,
            "wrong_host",
            "This proxy holds the gateway's key, so it answers only to 127.0.0.1 and localhost. "
            "To use another name, give it a token in MEMTOLL_TOKEN.",
        )
