"""A study's reports, remade from the store without running anything."""

from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.saved import SavedReport, as_raw, save_report
from memtoll.harness.study.plan.kind import Notify
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.lock import lock_in_force
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.verdict.analysis import Analysed, NoResults, analyse
from memtoll.harness.study.verdict.import_results import import_results
from memtoll.proxy.common.files import write_json, write_text
from memtoll.proxy.common.text import composed
from memtoll.proxy.store import Store

HTML, MARKDOWN, JSON, VERDICT = "report.html", "report.md", "report.json", "verdict.json"


@dataclass(frozen=True)
class Published(Analysed):
    html: Path


def write_reports(folder: Path, analysed: Analysed, db: DuckDBPyConnection | None) -> None:
    """`db` supplies the transcripts of the HTML page."""
    write_json(folder / VERDICT, analysed.verdict)
    write_json(folder / JSON, analysed.as_json())
    write_text(folder / MARKDOWN, render(analysed.report, "markdown"))
    write_text(folder / HTML, render(analysed.report, "html", db))


def publish(study: Study, store: Store, notify: Notify, split: Split = "test") -> Published:
    """Write every form of the report into the study's output folder."""
    study.tasks(split)
    lock = lock_in_force(study)
    import_results(study, store, notify)
    if not store.segments():
        raise NoResults(study.plan.name, split)
    folder = study.output if split == "test" else study.output / split
    with connect(store, prices=study.prices) as db:
        analysed = analyse(db, study.snapshot, lock, split)
        write_reports(folder, analysed, db)
    saved = SavedReport(
        name=study.plan.name if split == "test" else f"{study.plan.name} ({split})",
        report=as_raw(analysed.report),
        runs=analysed.runs,
        tasks=tuple(map(composed, study.snapshot.tasks[split])),
        prices=study.prices.dumps(),
    )
    save_report(store, f"{study.plan.name} {split}", saved)
    return Published(analysed.report, analysed.verdict, analysed.runs, folder / HTML)
