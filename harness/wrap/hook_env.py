"""memtoll's side of the Python hook: the variables that start it, and the journal that it leaves."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memtoll.proxy.server.start import RunningProxy
from memtoll.proxy.server.tag_parser import MAX_TAG_LENGTH
from memtoll.proxy.wire.apis import classify

HOOK_FOLDER = Path(__file__).parent.with_name("hook")
HOOK_OFF = {"MEMTOLL_HOOK": ""}


def hook_environment(
    environment: Mapping[str, str], proxy: RunningProxy, prefix: str, journal: Path
) -> dict[str, str]:
    """The variables to set on top of `environment`. `hook/_memtoll_hook/settings.py` reads them."""
    journal.touch()
    settings = {
        "proxy": proxy.url,
        "prefix": prefix,
        "hosts": sorted(proxy.captured_hosts),
        "tasks": [(rule.site, rule.local) for rule in proxy.config.rules.task],
        "max_task_length": MAX_TAG_LENGTH,
    }
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HOOK_FOLDER), environment.get("PYTHONPATH")])),
        "MEMTOLL_HOOK": json.dumps(settings),
        "MEMTOLL_HOOK_JOURNAL": str(journal),
        "MEMTOLL_HOOK_ORIGIN": "",
    }


@dataclass(frozen=True)
class Journal:
    hooked: bool
    """Whether any process patched an HTTP client."""
    uncaptured: dict[str, int]
    """Model calls that went round the proxy, by host and path."""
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
            if kind == "passed" and classify("POST", "/" + place.partition("/")[2]) != "other"
        },
        faults=tuple(text for kind, text in entries if kind == "fault"),
    )
