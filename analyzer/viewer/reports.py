"""The reports that the viewer shows: of the whole store, of a study or of an ablation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.replies import questions_of
from memtoll.analyzer.db.scope import narrow
from memtoll.analyzer.render.html.grid import TaskGrid, grid_of
from memtoll.analyzer.render.html.page import page_values
from memtoll.analyzer.render.html.pairs import PageTexts, whole_pair
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.report.saved import SavedReport, saved_reports
from memtoll.analyzer.viewer.mirror import StoreMirror
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store import Store
from memtoll.proxy.store.ablations import ablation_stores, reported_store

WHOLE_STORE = "all"

_MOST_KEPT = 4


class KeptReport(NamedTuple):
    kind: Literal["study", "ablation"]
    saved: SavedReport
    store: Store
    """Where its calls are."""


@dataclass(frozen=True)
class _Opened:
    report: Report
    grid: TaskGrid
    values: dict[str, Any]
    db: DuckDBPyConnection
    """Narrowed to the report's runs."""
    mirror: StoreMirror
    generation: int
    version: tuple[int, datetime | None]
    """The mirror's version, and when a kept report was made."""


class ReportCache:
    """Makes each report when it is asked for, and keeps the last few for their pairs."""

    def __init__(self, mirror: StoreMirror, folder: Path) -> None:
        self._mirror, self._folder = mirror, folder
        self._ablations: dict[Store, StoreMirror] = {}
        self._opened: dict[tuple[str, str], _Opened] = {}

    def kept(self) -> dict[str, KeptReport]:
        """By their keys in an address. Studies come first, and the newest first."""
        store = self._mirror.store
        found = {key: KeptReport("study", saved, store) for key, saved in saved_reports(store).items()}
        for ablation in ablation_stores(store):
            for key, saved in saved_reports(ablation).items():
                found[f"{ablation.root.name}-{key}"] = KeptReport("ablation", saved, reported_store(ablation))
        return found

    def page(self, key: str, baseline: str) -> dict[str, Any]:
        """The values of `report.html.j2`."""
        with self._open(key, baseline, afresh=True) as opened:
            return opened.values | {"baseline": opened.report.baseline}

    def pair(self, key: str, baseline: str, task: str, arm: str) -> PageTexts:
        with self._open(key, baseline, afresh=False) as opened:
            rows = [place for place, row in enumerate(opened.grid.rows) if row.task == task]
            columns = [place for place, it in enumerate(opened.grid.columns) if it.cell.label == arm]
            if not rows or not columns:
                raise InputError(f"The report has no task {task!r} in {arm!r}. Load the page again.")
            return whole_pair(opened.db, opened.report, opened.grid, rows[0], columns[0])

    @contextmanager
    def _open(self, key: str, baseline: str, *, afresh: bool) -> Iterator[_Opened]:
        """Unless `afresh`, the report last shown will do, though the store has grown since."""
        with self._mirror.steady:
            kept = None if key == WHOLE_STORE else self.kept().get(key)
            if key != WHOLE_STORE and not kept:
                raise InputError("The store no longer keeps that report.")
            mirror = self._mirror_of(kept.store if kept else self._mirror.store)
            self._opened = {
                at: it for at, it in self._opened.items() if it.generation == it.mirror.generation
            }
            opened = self._opened.pop((key, baseline), None)
            version = (mirror.version, kept.saved.made_at if kept else None)
            if not opened or (afresh and opened.version != version):
                opened = _open_report(mirror, kept, baseline, version)
            self._opened = dict([*self._opened.items(), ((key, baseline), opened)][-_MOST_KEPT:])
            yield opened

    def _mirror_of(self, store: Store) -> StoreMirror:
        if store == self._mirror.store:
            return self._mirror
        mirror = self._ablations.setdefault(store, StoreMirror(store, self._folder))
        mirror.refresh()
        return mirror


def has_later_scores(db: DuckDBPyConnection, saved: SavedReport) -> bool:
    """Whether a study has scored anything since its report was made."""
    query = """
        WITH labelled AS (SELECT run, labels ->> 'study' AS study, labels ->> 'split' AS split FROM tape_runs)
        SELECT 1 FROM tape_outcomes JOIN labelled USING (run)
        SEMI JOIN (FROM labelled WHERE list_contains($1::TEXT[], run)) USING (study, split)
        WHERE epoch(scored_at) > $2 LIMIT 1"""
    return bool(db.execute(query, [list(saved.runs or ()), saved.made_at.timestamp()]).fetchall())


def _open_report(
    mirror: StoreMirror, kept: KeptReport | None, baseline: str, version: tuple[int, datetime | None]
) -> _Opened:
    db = mirror.cursor()
    if kept:
        saved = kept.saved
        try:
            report = msgspec.json.decode(saved.report, type=Report)
        except msgspec.DecodeError as error:
            raise InputError(f"Another version made this report. Make the {kept.kind}’s again.") from error
        narrow(db, saved.runs, Prices.loads(saved.prices) if saved.prices else None, saved.tasks)
    else:
        report = build_report(db, ReportOptions(baseline=baseline or None))
    grid = grid_of(report, bounded=False)
    questions = questions_of(db, [row.task for row in grid.rows], report.baseline)
    values = page_values(report, grid, questions, version[1] or datetime.now(UTC))
    return _Opened(report, grid, values, db, mirror, mirror.generation, version)
