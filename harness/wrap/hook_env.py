"""memtoll's side of the Python hook: the variables that start it, and the journal that it leaves."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memtoll.proxy.rules.libraries import known_libraries
from memtoll.proxy.rules.sites import each_site
from memtoll.proxy.server.start import RunningProxy
from memtoll.proxy.server.tag_parser import MAX_TAG_LENGTH
from memtoll.proxy.wire.apis import classify

HOOK_FOLDER = Path(__file__).parent.with_name("hook")
HOOK_OFF = {"MEMTOLL_HOOK": ""}
_LIBRARY_KEYS = ("name", "package", "module", "clients", "recalls", "text_keys")


def hook_environment(
    environment: Mapping[str, str], proxy: RunningProxy, prefix: str, journal: Path
) -> dict[str, str]:
    """The variables to set on top of `environment`. `hook/_memtoll_hook/settings.py` reads them."""
    journal.touch()
    libraries = [library for library in known_libraries() if library.module]
    id_rules = {
        "task": proxy.config.rules.task,
        "owner": proxy.config.rules.owner,
        "thread": tuple(rule for library in libraries for rule in library.thread),
        "user": tuple(rule for library in libraries for rule in library.user),
    }
    settings = {
        "proxy": proxy.url,
        "prefix": prefix,
        "hosts": sorted(proxy.captured_hosts),
        "ids": [
            (kind, site, rule.local)
            for kind, of_kind in id_rules.items()
            for rule in of_kind
            for site in each_site(rule.site)
        ],
        "libraries": [{key: getattr(library, key) for key in _LIBRARY_KEYS} for library in libraries],
        "max_id_length": MAX_TAG_LENGTH,
    }
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HOOK_FOLDER), environment.get("PYTHONPATH")])),
        "MEMTOLL_HOOK": json.dumps(settings),
        "MEMTOLL_HOOK_JOURNAL": str(journal),
        "MEMTOLL_HOOK_RECALLS": " ".join(site for library in libraries for site in library.recalls),
        "MEMTOLL_HOOK_ORIGIN": "",
    }


@dataclass(frozen=True)
class Journal:
    hooked: bool
    """Whether any process patched an HTTP client."""
    uncaptured: dict[str, int]
    """Calls to models and memory services that went round the proxy, by host and path."""
    faults: tuple[str, ...]


def read_journal(path: Path) -> Journal:
    if not path.exists():
        return Journal(hooked=False, uncaptured={}, faults=())
    with path.open(encoding="utf-8", errors="replace") as lines:
        entries = Counter(line.rstrip("\n").partition(" ")[::2] for line in lines)
    return Journal(
        hooked=any(kind == "patched" for kind, _ in entries),
        uncaptured={
            place: count
            for (kind, place), count in sorted(entries.items())
            if kind == "service"
            or (kind == "passed" and classify("POST", "/" + place.partition("/")[2]) != "other")
        },
        faults=tuple(text for kind, text in entries if kind == "fault"),
    )
