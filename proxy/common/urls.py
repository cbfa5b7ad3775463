"""Hosts and base URLs, as users type them."""

import ipaddress
import re

from yarl import URL

from memtoll.proxy.common.errors import InputError

_HOST_NAME = re.compile(r"[\w.:-]+")


def is_loopback(host: str) -> bool:
    name = host.lower().strip("[]").removesuffix(".")
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def http_url(text: str) -> URL | None:
    try:
        url = URL(text.strip())
    except ValueError:
        return None
    return url if url.scheme in ("http", "https") and _HOST_NAME.fullmatch(url.raw_host or "") else None


def parse_base_url(text: str, where: str, *settings: str) -> URL:
    """The error does not repeat `text`, which may hold a key."""
    if (url := http_url(text)) is None:
        raise InputError(
            f"{where} is not a URL that begins with http:// or https://. "
            "Give the gateway's base URL, such as https://api.openai.com/v1.",
            settings=settings,
        )
    return url


def parse_origin(text: str) -> URL | None:
    """`scheme://host[:port]` and nothing more."""
    url = http_url(text)
    if url is None or "@" in url.raw_authority or url.raw_path_qs != "/" or url.fragment:
        return None
    return url.origin()


def parse_host(text: str) -> tuple[str, int | None]:
    """`host` or `host:port`, as a lower-case name and any port."""
    origin = None if "/" in text else parse_origin(f"http://{text}")
    if origin is None or origin.raw_host is None:
        raise InputError(
            "A host to capture is a name with no scheme or path. Write it as in api.example.com or "
            "localhost:8000."
        )
    return origin.raw_host, origin.explicit_port


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)
