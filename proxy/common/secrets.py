"""Keeping keys off the disk and out of messages. What is relayed is never changed by this.

Invariants:
- `is_credential` is the one test of a name: a header's, a query parameter's, a variable's or a setting's.
- A header or query parameter with such a name is never stored, whatever its value.
- The value is also masked wherever else it turns up, unless it could be an ordinary word: a dummy key such
  as `test` must not be cut out of a prompt.
"""

import base64
import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote, unquote, unquote_plus

from yarl import URL

from memtoll.proxy.common.urls import http_url

MASK = b"[redacted]"

_CREDENTIAL_NAME = re.compile(
    r"(keys?|token|secrets?|cookie|jwt|pwd)\d*(?![a-z])|auth(?!ors?(?![a-z]))|passw|passphrase|credential"
    r"|signature|(?<![a-z])sig(?![a-z])|^code$"
)
# The last is a setting such as `key_env`, which names the variable that holds a key.
_HARMLESS_NAME = re.compile(r"(idempotency|cache)[-_]?key$|^(next[-_]?)?page[-_]?token$|rate-?limit|_env$")


@functools.lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Whether what has this name may hold a key, a token or a password."""
    name = name.lower()
    return bool(_CREDENTIAL_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def split_credentials(target: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A path or URL without the credentials in its query; and those, as names and values."""
    path, mark, query = target.partition("?")
    if not mark:
        return target, ()
    kept, found = [], []
    for item in query.split("&"):
        name, _, value = item.partition("=")
        if is_credential(unquote_plus(name)):
            found += [(name, value), (name, unquote(value))]
        else:
            kept.append(item)
    return path + ("?" + "&".join(kept) if kept else ""), tuple(found)


def public_url(url: URL) -> str:
    return split_credentials(str(url.with_user(None).with_fragment(None)))[0]


def basic_authorization(url: URL) -> str | None:
    """The header that a URL's `user:password@` stands for."""
    if url.user is None and url.password is None:
        return None
    return "Basic " + base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


def url_credentials(url: URL) -> tuple[tuple[str, str], ...]:
    basic = basic_authorization(url)
    return split_credentials(url.raw_path_qs)[1] + ((("authorization", basic),) if basic else ())


def _values(name: str, value: str) -> Iterator[str]:
    """The parts of a credential that could be echoed."""
    scheme, _, rest = value.strip().partition(" ")
    if "cookie" in name.lower():
        yield from (pair.partition("=")[2].strip(' "') for pair in value.split(";"))
        return
    yield rest.strip() or scheme
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield from base64.b64decode(rest).decode().split(":", 1)


def _likely_keys(values: set[str], shortest: int, shortest_word: int) -> set[str]:
    """A value that could be an ordinary word must be longer to pass for a key."""
    unlike_words = {value for value in values if value.startswith("sk-") or any(map(str.isdigit, value))}
    long_enough = (v for v in values if len(v) >= (shortest if v in unlike_words else shortest_word))
    return {value for value in long_enough if not value.isdigit()}


def _spellings(values: set[str]) -> tuple[bytes, ...]:
    """As they are, in JSON and in a URL. The longest comes first, so that no tail of one is left."""
    plain = {value.encode("utf-8", "surrogateescape") for value in values}
    spellings = plain | {value.replace(b"/", rb"\/") for value in plain}
    spellings |= {quote(value, safe="").encode() for value in plain}
    return tuple(sorted(spellings, key=len, reverse=True))


class Secrets:
    """Masks the values of some credentials, such as those of one call."""

    def __init__(self, credentials: tuple[tuple[str, str], ...], keys: Iterable[str] = ()) -> None:
        """`credentials` are headers or query parameters, and `keys` are bare values."""
        values = {part for name, value in credentials for part in _values(name, value)}.union(keys)
        self._in_content = _spellings(_likely_keys(values, shortest=12, shortest_word=20))
        self._in_errors = _spellings(_likely_keys(values, shortest=5, shortest_word=8))

    def __bool__(self) -> bool:
        return bool(self._in_errors)

    def scrub(self, data: bytes, *, error: bool = False) -> bytes:
        """Mask the keys. In an `error`, where a false match does no harm, mask shorter ones too."""
        for secret in self._in_errors if error else self._in_content:
            data = data.replace(secret, MASK)
        return data

    def scrub_text(self, text: str, *, error: bool = False) -> str:
        return self.scrub(text.encode("utf-8", "backslashreplace"), error=error).decode("utf-8", "replace")


secrets_of = functools.lru_cache(maxsize=64)(Secrets)


def environment_secrets(*keys: str, environment: Mapping[str, str] = os.environ) -> Secrets:
    """The environment's credentials, and `keys`. A path, as in `PWD` or `SSH_AUTH_SOCK`, is not one."""
    values = [value.strip() for name, value in environment.items() if is_credential(name)]
    values = [value for value in values if not (os.path.isabs(value) and os.path.exists(value))]
    urls = filter(None, map(http_url, environment.values()))
    return Secrets(tuple(found for url in urls for found in url_credentials(url)), [*keys, *values])
