"""memtoll's hook: it sends a Python program's model calls to the proxy, and says where each came from.

Invariants:
- It runs in the runner's interpreter: Python 3.9 or later, the standard library only.
- It imports nothing at start-up. A library is patched when the runner imports it.
- Its own faults are written to the journal and never reach the runner.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every interpreter's start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

SETTINGS_VARIABLE = "MEMTOLL_HOOK"
JOURNAL_VARIABLE = "MEMTOLL_HOOK_JOURNAL"
RECALLS_VARIABLE = "MEMTOLL_HOOK_RECALLS"
# Read now: a runner may clear its environment later.
VARIABLES = {
    name: os.environ.get(name, "") for name in (SETTINGS_VARIABLE, JOURNAL_VARIABLE, RECALLS_VARIABLE)
}

# For each library, the module of this package and the function there that patches it, and any more arguments.
_PATCHES: dict[str, tuple[str, ...]] = {
    "httpx": ("clients", "patch_httpx"),
    "httpx2": ("clients", "patch_httpx"),
    "requests.adapters": ("clients", "patch_requests"),
    "aiohttp.client_reqrep": ("clients", "patch_aiohttp"),
    "urllib.request": ("clients", "patch_urllib"),
    "botocore.httpsession": ("clients", "patch_botocore"),
    "websockets.client": ("sockets", "patch_websockets"),
    "websockets.legacy.client": ("sockets", "patch_legacy_websockets"),
    "websocket._core": ("sockets", "patch_websocket_client"),
    "threading": ("carry", "patch_threads"),
    "queue": ("queues", "patch_queue"),
    "concurrent.futures.thread": ("carry", "patch_pool", "ThreadPoolExecutor"),
    "concurrent.futures.process": ("carry", "patch_pool", "ProcessPoolExecutor"),
    "multiprocessing.process": ("carry", "patch_processes"),
    "multiprocessing.pool": ("carry", "patch_pool", "Pool"),
    "multiprocessing.queues": ("queues", "patch_process_queues"),
    "subprocess": ("carry", "patch_subprocess"),
    "asyncio.base_events": ("carry", "patch_loop", "BaseEventLoop"),
    "asyncio.queues": ("queues", "patch_queue"),
    "uvloop": ("carry", "patch_loop", "Loop"),
}
_faults_logged: set[str] = set()


def recalling_methods() -> dict[str, list[str]]:
    """By module, each `Class.method` of a memory library that returns text for the runner to inject."""
    methods: dict[str, list[str]] = {}
    for site in VARIABLES[RECALLS_VARIABLE].split():
        module, _, method = site.partition(":")
        methods.setdefault(module, []).append(method)
    return methods


def journal(kind: str, text: str) -> None:
    """Leave a line for memtoll to read. One appending write needs no lock."""
    line = f"{kind} {' '.join(text.split())}\n".encode("utf-8", "backslashreplace")
    try:
        with open(VARIABLES[JOURNAL_VARIABLE], "ab", buffering=0) as file:
            file.write(line)
    except OSError:
        pass  # the journal is out of reach, as in a sandbox; the runner's call matters more


class Guard:
    """A block of the hook's own work: an error ends the block, and the runner goes on."""

    def __init__(self, work: str) -> None:
        self._work = work

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        if self._work not in _faults_logged:
            _faults_logged.add(self._work)
            journal("fault", f"{self._work}: {error!r}")
        return True


def _patch(name: str, library: ModuleType) -> None:
    module, function, *arguments = _PATCHES[name]
    with Guard(f"patching {name}"):
        getattr(__import__(f"{__name__}.{module}", fromlist=[function]), function)(library, *arguments)


class _PatchingLoader:
    """Stands in for a library's loader until the library has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _patch(self._spec.name, module)


class _Finder:
    def __init__(self) -> None:
        self._finding: set[str] = set()  # another tool's finder may ask every finder in turn, as this does

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _PATCHES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec)  # type: ignore[assignment]
        return spec


def install() -> None:
    if not VARIABLES[SETTINGS_VARIABLE] or any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    _PATCHES.update(dict.fromkeys(recalling_methods(), ("libraries", "patch_recalls")))
    loaded = [name for name in _PATCHES if name in sys.modules]
    sys.meta_path.insert(0, _Finder())
    for name in loaded:
        _patch(name, sys.modules[name])
