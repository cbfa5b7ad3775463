"""memtoll's side of the Python hook: the variables that start it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from memtoll.proxy.rules.ids import MAX_ID_LENGTH
from memtoll.proxy.rules.libraries import known_libraries
from memtoll.proxy.rules.sites import each_site
from memtoll.proxy.server.start import RunningProxy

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
        "key": proxy.hook_key,
        "ids": [
            (kind, site, f"?{rule.local}" if rule.question else rule.local)
            for kind, of_kind in id_rules.items()
            for rule in of_kind
            for site in each_site(rule.site)
        ],
        "libraries": [{key: getattr(library, key) for key in _LIBRARY_KEYS} for library in libraries],
        "max_id_length": MAX_ID_LENGTH,
    }
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HOOK_FOLDER), environment.get("PYTHONPATH")])),
        "MEMTOLL_HOOK": json.dumps(settings),
        "MEMTOLL_HOOK_JOURNAL": str(journal),
        "MEMTOLL_HOOK_RECALLS": " ".join(site for library in libraries for site in library.recalls),
        "MEMTOLL_HOOK_ORIGIN": "",
    }
