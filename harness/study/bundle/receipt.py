"""The receipt: one page that says what was planned, what was found, and how to check it."""

from collections.abc import Iterator

from memtoll.analyzer.document import numbers
from memtoll.analyzer.document.blocks import Item, Section
from memtoll.analyzer.render.compose import Document, banners_of
from memtoll.analyzer.render.markdown import render_markdown
from memtoll.analyzer.render.sections import aside, bullets, paragraph, section, table
from memtoll.analyzer.render.sections.stopping import stopping
from memtoll.analyzer.report.model import Report
from memtoll.harness.study.bundle.layout import Manifest
from memtoll.harness.study.plan.lock_file import Lock
from memtoll.harness.study.plan.snapshot import Snapshot
from memtoll.harness.study.verdict import wording
from memtoll.harness.study.verdict.analysis import Analysed


def _fixed(value: float | None, places: int = 4) -> str:
    return "unknown" if value is None else f"{value:.{places}f}"


def figure_tables(report: Report) -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    """The receipt's figures. Their order and form are part of the format: `verify` looks for each row."""
    cells = [
        {
            "Cell": cell.label,
            "Tasks": str(cell.tasks),
            "Passed": str(cell.passed),
            "Success rate": _fixed(cell.success_rate),
            "Input tokens": _fixed(cell.input_tokens, 0),
            "Output tokens": _fixed(cell.output_tokens, 0),
            "USD": _fixed(cell.cost_usd),
        }
        for cell in report.cells
    ]
    comparisons = [
        {
            "Cell": it.label,
            "Rescued": str(it.rescued),
            "Harmed": str(it.harmed),
            "Gain": _fixed(it.gain),
            "95% interval": " to ".join(map(_fixed, it.interval or [None])),
            "p": "none" if it.stop else _fixed(it.p),
            "Adjusted p": "none" if it.stop else _fixed(it.p_adjusted),
            "Verdict": it.verdict,
        }
        for it in report.comparisons
    ]
    return cells, comparisons


def _hashes(snapshot: Snapshot, lock: Lock | None) -> Iterator[Item]:
    for number, revision in enumerate(lock.revisions if lock else ()):
        what = f"Deviation {number}" if number else "Locked"
        when = revision.at.replace("T", " ").replace("Z", " UTC")
        yield Item(f"{when}, plan {revision.snapshot.design}", label=what)
    yield Item(snapshot.file, label="SHA-256 of the study's file")
    for label, checkout in snapshot.checkouts.items():
        state = "with uncommitted changes" if checkout.dirty else "clean"
        yield Item(f"commit {checkout.commit}, {state}", label=f"Code in {label}")
    if snapshot.inputs:
        yield Item("Inputs", tuple(f"{label}: {value}" for label, value in snapshot.inputs.items()))
    if not snapshot.imported:
        yield Item("Each arm's rules", tuple(f"{arm}: {value}" for arm, value in snapshot.rules.items()))


def _checking(manifest: Manifest) -> Section:
    held = "with" if manifest.bodies else "without"
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return section(
        "checking",
        "Checking this receipt",
        paragraph(
            "`memtoll study verify DIR` checks the sums and recomputes every figure and verdict, offline.",
            f"The bundle was made {held} its tape, by {versions}.",
        ),
        aside(
            "That shows that the files agree with one another. The times are the author's own: to prove",
            "when a plan was locked, publish study.lock before the run.",
        ),
    )


def receipt(analysed: Analysed, snapshot: Snapshot, lock: Lock | None, manifest: Manifest) -> str:
    report, verdict = analysed.report, analysed.verdict
    cells, comparisons = figure_tables(report)
    findings = (Item(f"{it.code}: {it.message}", label=it.severity) for it in report.findings)
    sections = (
        section("answer", "Answer", paragraph(report.answer)),
        wording.verdict_section(verdict),
        section("figures", "Figures", table(cells), table(comparisons, words=["Verdict"])),
        *([stopping(report)] if report.stopping else []),
        wording.plan_section(verdict, snapshot),
        section("audit", "Audit", bullets(findings) or paragraph("The audit found nothing.")),
        section("frozen", "What the plan rests on", bullets(_hashes(snapshot, lock))),
        _checking(manifest),
    )
    return render_markdown(Document(f"Receipt: {report.title}", banners_of(report), sections))


def deviations(analysed: Analysed, snapshot: Snapshot) -> str:
    verdict = analysed.verdict
    listed = section(
        "deviations",
        numbers.counted(len(verdict.deviations), "deviation"),
        paragraph(wording.registration(verdict, snapshot)),
        bullets(wording.deviation_items(verdict)),
    )
    return render_markdown(Document(f"Deviations: {analysed.report.title}", (), (listed,)))
