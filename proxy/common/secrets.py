"""Keeping keys off the disk and out of messages. What is relayed is never changed by this.

Invariants:
- `is_credential` tests a name: a header's, a query parameter's, a variable's or a setting's. Where a false
  match would alter a prompt, `is_surely_credential` does.
- A header or query parameter with such a name is never stored, whatever its value.
- The value is also masked wherever else it turns up, unless it could be an ordinary word: a dummy key such
  as `test` must not be cut out of a prompt.
"""

from __future__ import annotations

import base64
import functools
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, unquote_plus

if TYPE_CHECKING:
    from yarl import URL

MASK = b"[redacted]"
Credential = tuple[str, str]
"""A name and its value."""

_CREDENTIAL_NAME = re.compile(
    r"(keys?|token|secrets?|cookie|jwt|pwd)\d*(?![a-z])|auth(?!ors?(?![a-z]))|passw|passphrase|credential"
    r"|signature|(?<![a-z])sig(?![a-z])|^code$"
)
# The last is a setting such as `key_env`, which names the variable that holds a key.
_HARMLESS_NAME = re.compile(
    r"(idempotency|cache)[-_]?key$|^(next[-_]?)?page[-_]?token$|rate-?limit|token-count$|_env$"
)
_SURE_NAME = re.compile(
    r"((api|access|secret|private|master|virtual|subscription|gateway|auth)[-_]?keys?|secret|password"
    r"|passphrase|authorization|credentials?|token)[-_]?\d*$"
)
_TOKEN_OF_TEXT = re.compile(r"(?<![a-z])(bos|eos|pad|unk|stop|start|end|next|continuation)[-_]?token$")
KEY_PREFIXES = "sk-|gsk_|xai-|hf_|ghp_|AIza"
"""How vendors' keys begin, as a pattern."""
# What gives a key away in an error, though this process never saw it: a vendor's prefix, or its label.
_KEY_BY_SHAPE = re.compile(
    rb"(\b(?=%b)|\bBearer "
    rb"|(?i:api[-_ ]?key(?: provided)?|secret[-_]access[-_]key)\\?[\"']? ?[:=] ?\\?[\"']?)"
    rb"(?=[\w+/.-]{0,200}\d)[\w+/-][\w+/.-]{18,}[\w+/=-]" % KEY_PREFIXES.encode()
)
# A password in a URL of any scheme, or in a connection string.
_PASSWORD = re.compile(
    rb"""(:(?:\\?/){2}[^\s/:@"']{0,200}:)([^\s/"']{1,500})(?=@)"""
    rb"""|((?<![A-Za-z])(?i:password|AccountKey|SharedAccessKey)=|;(?i:pwd)=)([^\s;&,)"'\\]+)"""
)
_WORDS = re.compile(r"(?!sk-)[A-Za-z_ -]{0,19}")
_MOST_RELAYED = 256


@functools.lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Whether what has this name may hold a key, a token or a password."""
    name = name.lower()
    return bool(_CREDENTIAL_NAME.search(name)) and not _HARMLESS_NAME.search(name)


@functools.lru_cache(maxsize=1024)
def is_surely_credential(name: str) -> bool:
    """Whether the name means a key and nothing else, as `api_key` does and `sort_key` does not."""
    name = name.lower()
    return is_credential(name) and bool(_SURE_NAME.search(name)) and not _TOKEN_OF_TEXT.search(name)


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


def passwords_in(text: str) -> list[str]:
    """Those in URLs and connection strings, as written and unescaped."""
    found = (it[2] or it[4] for it in _PASSWORD.finditer(text.encode("utf-8", "replace")))
    return [spelling for each in found for spelling in (each.decode(), unquote(each))]


def without_passwords(data: bytes) -> bytes:
    return _PASSWORD.sub(rb"\1\3" + MASK, data)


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


def _likely_keys(values: frozenset[str], shortest: int, shortest_word: int) -> set[str]:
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

    def __init__(self, credentials: tuple[Credential, ...], keys: Iterable[str] = ()) -> None:
        """`credentials` are headers, query parameters or fields, and `keys` are bare values."""
        self.values = frozenset(part for name, value in credentials for part in _values(name, value)).union(
            keys
        )
        self.in_content = _spellings(_likely_keys(self.values, shortest=12, shortest_word=20))
        self._in_errors = _spellings(_likely_keys(self.values, shortest=5, shortest_word=8))

    def __bool__(self) -> bool:
        return bool(self._in_errors)

    def scrub(self, data: bytes, *, error: bool = False) -> bytes:
        """Mask the keys. In an `error`, where a false match does little harm, mask shorter ones too."""
        for secret in self._in_errors if error else self.in_content:
            data = data.replace(secret, MASK)
        return data

    def scrub_text(self, text: str, *, error: bool = False) -> str:
        return self.scrub(text.encode("utf-8", "backslashreplace"), error=error).decode("utf-8", "replace")

    def scrub_data(self, data: Any) -> Any:
        """Plain data with the keys in its strings masked."""
        if isinstance(data, dict):
            return {name: self.scrub_data(value) for name, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.scrub_data(item) for item in data]
        return self.scrub_text(data) if isinstance(data, str) else data

    def with_relayed(self) -> Secrets:
        """These and the keys that this process has relayed lately: for text that belongs to no one call."""
        with _relayed_lock:
            return _masker_of_any_text(self.values.union(*(secrets.values for secrets in _relayed)))


class _AnyTextSecrets(Secrets):
    """Also masks, in an error, whatever is plainly a key."""

    def scrub(self, data: bytes, *, error: bool = False) -> bytes:
        data = super().scrub(data, error=error)
        return without_passwords(_KEY_BY_SHAPE.sub(rb"\1" + MASK, data)) if error else data


@functools.lru_cache(maxsize=8)
def _masker_of_any_text(values: frozenset[str]) -> Secrets:
    return _AnyTextSecrets((), _unlike_words(values))


def _unlike_words(values: Iterable[str]) -> tuple[str, ...]:
    """Less such values as `not-needed` and `oauth2`, which a text may hold for other reasons."""
    return tuple(value for value in values if len(value) >= 8 and not _WORDS.fullmatch(value))


secrets_of = functools.lru_cache(maxsize=64)(Secrets)
_relayed: dict[Secrets, None] = {}  # the most recent comes last
_relayed_lock = threading.Lock()


def relayed_secrets(credentials: tuple[Credential, ...], keys: tuple[str, ...] | frozenset[str]) -> Secrets:
    """The secrets of one call. They are remembered, as its runner may repeat them in a result or a log."""
    secrets = secrets_of(credentials, keys)
    with _relayed_lock:
        _relayed.pop(secrets, None)
        _relayed[secrets] = None
        if len(_relayed) > _MOST_RELAYED:
            del _relayed[next(iter(_relayed))]
    return secrets


def _is_path(value: str) -> bool:
    """As in `PWD` or `SSH_AUTH_SOCK`."""
    return os.path.isabs(value) and os.path.exists(value)


def environment_keys() -> tuple[str, ...]:
    """The values in our environment that are so surely keys that they are masked even in a prompt."""
    values = (value.strip() for name, value in os.environ.items() if is_surely_credential(name))
    return _unlike_words(value for value in values if not _is_path(value))


def environment_secrets(*keys: str, environment: Mapping[str, str] = os.environ) -> Secrets:
    """The environment's credentials, and `keys`."""
    from memtoll.proxy.common.urls import http_url  # it loads yarl, which a report does not need

    values = [value.strip() for name, value in environment.items() if is_credential(name)]
    lines = [line for value in values if not _is_path(value) for line in value.splitlines()]
    lines += [password for value in environment.values() for password in passwords_in(value)]
    urls = filter(None, map(http_url, environment.values()))
    return Secrets(tuple(found for url in urls for found in url_credentials(url)), [*keys, *lines])


def known_secrets() -> Secrets:
    """Every key that this process knows of: in its environment, or in a call that it relayed."""
    return environment_secrets().with_relayed()
