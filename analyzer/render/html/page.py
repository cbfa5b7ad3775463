"""The page: the report's own sentences and tables, with charts and the task grid set among them.

Invariants of the saved page:
- It loads nothing, and its content security policy forbids it to.
- Its size is bounded, whatever the number of tasks.
- Without a database, it holds no text of a question, an answer or a prompt.
"""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from duckdb import DuckDBPyConnection
from markupsafe import Markup

from memtoll.analyzer.db.replies import TaskQuestion
from memtoll.analyzer.render.compose import compose
from memtoll.analyzer.render.html import embedded, templating
from memtoll.analyzer.render.html.charts import charts_of
from memtoll.analyzer.render.html.grid import STATES, TaskGrid, grid_of
from memtoll.analyzer.render.html.pairs import PageTexts
from memtoll.analyzer.report.model import Report

MOST_TABLE_ROWS = 500

_BEFORE_THE_GRID = ("answer", "verdicts", "outcomes", "comparisons", "contrasts", "strata")
_LONGEST_PREVIEW = 500


def render_html(report: Report, db: DuckDBPyConnection | None = None) -> str:
    """The report as a page. Without `db`, it has no transcripts."""
    grid = grid_of(report)
    texts = embedded.embed(db, report, grid) if db else PageTexts()
    script = templating.script()
    return (
        templating.environment()
        .get_template("saved.html.j2")
        .render(
            page_values(report, grid, {}, datetime.now(UTC)),
            texts=texts,
            most_table_rows=MOST_TABLE_ROWS,
            style=Markup(templating.style_sheet()),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def page_values(
    report: Report, grid: TaskGrid, questions: Mapping[str, TaskQuestion], made: datetime
) -> dict[str, Any]:
    """What `report.html.j2` shows. `questions` are for a page that does not carry its tasks' texts."""
    document = compose(report)
    keys = [section.key for section in document.sections]
    numbers = {state: str(number) for number, state in enumerate(STATES)}
    rows = []
    for row in grid.rows:
        asked = questions.get(row.task, TaskQuestion())
        previews = [
            templating.gist(text or "", _LONGEST_PREVIEW, from_end=True)
            for text in (asked.text, asked.expected)
            if questions
        ]
        rows.append([row.task, "".join(numbers[mark.state] for mark in row.marks), *previews])
    return {
        "document": document,
        "charts": [c if c.section in keys else replace(c, section="cost") for c in charts_of(report)],
        "grid": grid,
        "grid_after": [key for key in keys if key in _BEFORE_THE_GRID][-1],
        "grid_data": {
            "states": [(state, *words) for state, words in STATES.items()],
            "columns": [{"label": column.cell.label, "baseline": column.baseline} for column in grid.columns],
            "rows": rows,
        },
        "made": made,
        "version": version("memtoll"),
    }
