"""A report in each of its forms. `compose` gives the words and tables that text, Markdown and HTML share."""

from typing import Literal

from duckdb import DuckDBPyConnection

from memtoll.analyzer.render.compose import compose
from memtoll.analyzer.render.json import render_json
from memtoll.analyzer.render.markdown import render_markdown
from memtoll.analyzer.render.text import render_text
from memtoll.analyzer.report.model import Report

ReportFormat = Literal["text", "json", "markdown", "html"]

_MOST_CELLS_IN_FULL = 8
"""With more cells than this, the text report shortens its listings."""


def render(report: Report, format: ReportFormat = "text", db: DuckDBPyConnection | None = None) -> str:
    """The report in one format. `db` supplies the transcripts of the HTML page."""
    if format == "json":
        return render_json(report)
    if format == "html":
        from memtoll.analyzer.render.html import render_html  # slow to load

        return render_html(report, db)
    if format == "markdown":
        return render_markdown(compose(report))
    return render_text(compose(report, compact=len(report.cells) > _MOST_CELLS_IN_FULL))
