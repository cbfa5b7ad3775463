"""The journal that the hook writes, read while the command runs."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from memtoll.proxy.common.errors import Notice
from memtoll.proxy.wire.apis import classify, likely_api

UNCAPTURED = "uncaptured"
"""The code of the halt, when a call goes round a spend cap."""

_SOCKET = "ws://"
_MODEL_SOCKET = re.compile(r"/(responses|realtime)/?$|BidiGenerate\w+$")
# Chat apps, surveys and users' own servers have such paths too.
_ORDINARY_PATH = re.compile(r"(?<!/v1)/(messages|responses)/?$|/api/(chat|generate)$|/(embed|interactions)$")


@dataclass(frozen=True)
class Journal:
    hooked: bool
    """Whether any process patched an HTTP client."""
    uncaptured: dict[str, int]
    """Calls to models and memory services that went round the proxy, by host and path."""
    faults: tuple[str, ...]


class JournalReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0
        self._hooked = False
        self._uncaptured: Counter[str] = Counter()
        self._faults: dict[str, None] = {}

    def read(self) -> list[str]:
        """Take in what was added. Gives the places that a call went round the proxy to for the first time."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._position)
                whole_lines, end, _ = file.read().rpartition(b"\n")
        except FileNotFoundError:
            return []
        self._position += len(whole_lines) + len(end)
        known = len(self._uncaptured)
        for line in whole_lines.decode("utf-8", "replace").split("\n"):
            kind, _, text = line.partition(" ")
            if kind == "patched":
                self._hooked = True
            elif kind == "fault":
                self._faults[text] = None
            elif _is_billed(kind, "/" + text.partition("/")[2]):
                self._uncaptured[_SOCKET + text if kind == "socket" else text] += 1
        return list(self._uncaptured)[known:]

    @property
    def journal(self) -> Journal:
        return Journal(self._hooked, dict(sorted(self._uncaptured.items())), tuple(self._faults))


def _is_billed(kind: str, path: str) -> bool:
    if kind == "socket":
        return _MODEL_SOCKET.search(path) is not None
    if kind == "named-model" or (kind == "passed" and not _ORDINARY_PATH.search(path)):
        return classify("POST", path) != "other" or likely_api(path) is not None
    return kind == "service"


def uncaptured_notice(calls: str, place: str) -> Notice:
    """`calls` says how many, such as `3 model calls`."""
    text = f"{calls} to {place} went round memtoll, unrecorded."
    if place.startswith(_SOCKET):
        return Notice(f"{text} A WebSocket cannot be recorded: have the client use HTTP.")
    return Notice(
        f"{text} Capture the host {place.partition('/')[0]}, or take it out of the code or the .env file "
        "that sets the base URL.",
        ("capture",),
    )
