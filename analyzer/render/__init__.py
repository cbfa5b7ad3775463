"""A report in each of its forms. `compose` gives the words and tables that text, Markdown and HTML share."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from memtoll.analyzer.report.model import Report

ReportFormat = Literal["text", "json", "markdown", "html"]

_MOST_CELLS_IN_FULL = 8
"""In a terminal."""


def render(report: "Report", format: ReportFormat = "text", db: "DuckDBPyConnection | None" = None) -> str:
    """`db` supplies the transcripts of the HTML page. A form's libraries load only when it is used."""
    if format == "json":
        from memtoll.analyzer.render.json import render_json

        return render_json(report)
    if format == "html":
        from memtoll.analyzer.render.html import render_html

        return render_html(report, db)
    from memtoll.analyzer.render.compose import compose
    from memtoll.analyzer.render.markdown import render_markdown
    from memtoll.analyzer.render.text import render_text

    if format == "markdown":
        return render_markdown(compose(report))
    return render_text(compose(report, brief=len(report.cells) > _MOST_CELLS_IN_FULL))
