"""Taking keys and local paths out of what a lock or a bundle shows."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memtoll.proxy.common.secrets import KEY_PREFIXES, environment_secrets, is_credential

WITHHELD = "<withheld>"
LOCAL = "<local>"
REDACTED_HEADER = "# The study's settings, less its comments. Keys and local paths are withheld.\n"
"""What opens a bundle's copy of a plan that could not be copied as it was."""
# A shorter value is too likely to occur by chance in other text.
_SHORTEST_SECRET = 8
# The keys of a plan whose values name cells, tasks and models, and so must match the tape.
_NAMES = ("name", "baseline", "factors", "model", "prices", "analysis", "claims")

_SETTING = re.compile(r"""([\w.-]+)(["']?\s*[=:]\s*["']?)((?:bearer |basic )?[^\s"'&,;]+)""", re.IGNORECASE)
_KEY = re.compile(rf"\b(?:{KEY_PREFIXES})[\w-]{{12,}}|(?<=\bBearer )[\w.~+/=-]{{8,}}")
_URL = re.compile(r"""(\b[a-z][a-z0-9+]*://)([^\s/"']*@)?([^\s?#"']*)([?#][^\s"']*)?""", re.IGNORECASE)
_PATH = re.compile(
    r"""(?:(?<![\w}>./*~:\\)\]-])|(?<=:)(?!//)|(?<=file://)|(?<=^-\w))"""
    r"""(?:~[\w.-]*|(?:\.\./)*\.\.|/[\w.@+-]+|[A-Za-z]:)[/\\](?!/)[^\s"':;,]+"""
)
_API_PATH = re.compile(r"/(?:v\d\w*|api|chat|openai|anthropic|batch)/")
_PLACEHOLDERS = re.compile(r"(?:\{[\w-]+\}[\w./-]*)+")
_PLAIN = re.compile(r"[\d.]{0,7}|true|false", re.IGNORECASE)


def _last_part(path: str) -> str:
    parts = re.split(r"[/\\]", path.rstrip("/\\"))
    # The second part of a short path is often a user's name.
    return f"{LOCAL}/{parts[-1]}" if len(parts) > 3 else LOCAL


def _secrets_in(data: Any, name: str = "") -> Iterator[str]:
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from _secrets_in(value, key)
    elif isinstance(data, list):
        for before, value in zip(["", *data], data, strict=False):
            flag = isinstance(before, str) and before.startswith("-") and "=" not in before
            yield from _secrets_in(value, before if flag else name)
    elif isinstance(data, str) and not _PLAIN.fullmatch(data) and not _PLACEHOLDERS.fullmatch(data):
        if is_credential(name):
            yield data
        yield from (found[3] for found in _SETTING.finditer(data) if is_credential(found[1]))
        yield from (found[2].rstrip("@").rpartition(":")[2] for found in _URL.finditer(data) if found[2])
        queries = (found[4][1:] for found in _URL.finditer(data) if found[4])
        values = (setting.partition("=")[2] for query in queries for setting in query.split("&"))
        yield from (value for value in values if len(value) >= 2 * _SHORTEST_SECRET)


class Redactor:
    """Masks the keys in a plan and an environment, and whatever looks like a key or a local path."""

    def __init__(self, settings: Mapping[str, Any], environment: Mapping[str, str] | None = None) -> None:
        own = {key: value for key, value in settings.items() if key not in _NAMES}
        self._secrets = set(_secrets_in(own))
        self._secrets |= environment_secrets(environment=environment or {}).values - {""}
        self._long = sorted((s for s in self._secrets if len(s) >= _SHORTEST_SECRET), key=lambda s: -len(s))
        self._settings = settings

    def without_keys(self, text: str) -> str:
        """Text with its keys masked. Paths are kept, as a request's must be."""
        for secret in self._long:
            text = text.replace(secret, WITHHELD)
        return _SETTING.sub(self._setting, _KEY.sub(WITHHELD, text))

    def text(self, text: str) -> str:
        text = _URL.sub(
            lambda url: url[1] + url[3] + (f"?{WITHHELD}" if url[4] else ""), self.without_keys(text)
        )
        return _PATH.sub(lambda path: path[0] if _API_PATH.match(path[0]) else _last_part(path[0]), text)

    def _setting(self, found: re.Match[str]) -> str:
        return found[1] + found[2] + WITHHELD if found[3] in self._secrets else found[0]

    def body(self, body: bytes) -> bytes:
        """A prompt or a response, with known keys masked and its length kept."""
        for secret in self._long:
            raw = os.fsencode(secret)
            # A value such as "test-key" or "password" may be an ordinary word of the prompt.
            if len(raw) >= 2 * _SHORTEST_SECRET:
                body = body.replace(raw, b"*" * len(raw))
        return body

    def data(self, data: Any, name: str = "") -> Any:
        """Plain data with every string redacted."""
        if isinstance(data, Mapping):
            if name == "env":
                return {key: self._variable(value) for key, value in data.items()}
            return {key: self.data(value, key) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.data(item) for item in data]
        if not isinstance(data, str):
            return data
        if data in self._secrets:
            return WITHHELD
        whole_path = re.match(r"/|~/|[A-Za-z]:\\", data) and "\n" not in data and not _API_PATH.match(data)
        # Alone in its string, a path may hold spaces.
        return _last_part(data) if whole_path and _PATH.match(data.replace(" ", "_")) else self.text(data)

    def input_label(self, label: str, path: Path) -> str:
        """An input keeps its own name, unless it is a folder that may be named after its user."""
        shown: str = self.data(label)
        if not shown.startswith(LOCAL) or not os.path.exists(path):
            return shown
        whole = Path(os.path.abspath(path))
        if whole.is_dir() and (whole.parent.name in ("home", "Users") or whole.name == Path.home().name):
            return shown
        return f"{LOCAL}/{self.without_keys(whole.name)}"

    def _variable(self, value: Any) -> Any:
        """A variable's name does not tell whether it is a key, so only what cannot be one is shown."""
        harmless = not isinstance(value, str) or _PLAIN.fullmatch(value) or _PLACEHOLDERS.fullmatch(value)
        return value if harmless else WITHHELD

    def settings(self) -> dict[str, Any]:
        """The plan's own settings."""
        return {
            key: value if key in _NAMES else self.data(value, key) for key, value in self._settings.items()
        }
