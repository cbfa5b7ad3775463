"""The reports that a store keeps for the viewer, which could not make them from the tape alone.

A study's needs its plan, and an ablation's needs its scoring. Each can be made again without paying.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Raw, Struct, field

from memtoll.analyzer.report.model import Report
from memtoll.proxy.common.files import atomic_write
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import run_key


class EntryEffect(Struct, frozen=True, kw_only=True):
    text: str
    injections: int
    """In every task call of the tasks that were asked again. Tokens and dollars are summed over these."""
    tokens: int
    cost_usd: float | None
    helped_tasks: tuple[str, ...]
    harmed_tasks: tuple[str, ...]


class SavedReport(Struct, frozen=True, kw_only=True):
    name: str
    """The study's, or that of the run that was ablated."""
    report: Raw
    """The JSON of a `Report`, which is read only when it is shown."""
    made_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    runs: tuple[str, ...] | None = None
    tasks: tuple[str, ...] | None = None
    prices: str | None = None
    """What its transcripts are narrowed to, and priced by."""
    entries: tuple[EntryEffect, ...] = ()
    entries_tested: bool = False


def as_raw(report: Report) -> Raw:
    return Raw(msgspec.json.encode(report))


def save_report(store: Store, key: str, saved: SavedReport) -> None:
    """It replaces the one with the same key. A store that cannot be written to goes without."""
    with suppress(OSError):
        store.reports.mkdir(mode=0o700, exist_ok=True)
        with atomic_write(_path(store, key), private=True) as file:
            file.write(msgspec.json.encode(saved))


def saved_reports(store: Store) -> dict[str, SavedReport]:
    """By file name, newest first. One that cannot be read is left out."""
    found = {}
    for path in store.reports.glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):
            found[path.stem] = msgspec.json.decode(path.read_bytes(), type=SavedReport)
    return dict(sorted(found.items(), key=lambda item: item[1].made_at, reverse=True))


def _path(store: Store, key: str) -> Path:
    return store.reports / f"{run_key(key)}.json"
