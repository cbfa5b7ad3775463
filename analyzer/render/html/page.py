"""The page: the report's own sentences and tables, with charts, the task grid and transcripts set among them.

Invariants:
- The page loads nothing, and its content security policy forbids it to.
- Users' text reaches it only through the template's escaping, `Chart`, or `textContent` in the script.
- Its size is bounded, whatever the number of tasks.
"""

import base64
import hashlib
from dataclasses import replace
from importlib import resources

import jinja2
from duckdb import DuckDBPyConnection

from memtoll.analyzer.render.compose import compose, split_commands
from memtoll.analyzer.render.html import embedded, svg
from memtoll.analyzer.render.html.charts import charts_of
from memtoll.analyzer.render.html.grid import SYMBOLS, grid_of
from memtoll.analyzer.report.model import Report
from memtoll.proxy.common.text import counted, printable

MOST_TABLE_ROWS = 500

_BEFORE_THE_GRID = ("answer", "outcomes", "comparisons", "contrasts", "strata")


def _asset(name: str) -> str:
    return (resources.files("memtoll.analyzer.render.html") / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    """Spell out control characters, such as those that would reverse the text after a name."""
    return printable(value) if type(value) is str else value


def render_html(report: Report, db: DuckDBPyConnection | None = None) -> str:
    """The report as a page. Without `db`, it has no transcripts."""
    document = compose(report)
    keys = [section.key for section in document.sections]
    grid = grid_of(report)
    transcripts = embedded.embed(db, grid) if db else embedded.Embedded()
    script = _asset("report.js")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.from_string(_asset("report.html.j2")).render(
        document=document,
        charts=[c if c.section in keys else replace(c, section="cost") for c in charts_of(report)],
        widths={"wide": svg.WIDE, "narrow": svg.NARROW},
        grid=grid,
        grid_after=[key for key in keys if key in _BEFORE_THE_GRID][-1],
        most_table_rows=MOST_TABLE_ROWS,
        symbols=SYMBOLS,
        transcripts=transcripts,
        opened={(view.row, view.column) for view in transcripts.views},
        opened_rows={view.row for view in transcripts.views},
        megabytes=embedded.MOST_BYTES // 1_000_000,
        data=embedded.as_script(transcripts),
        style=_asset("report.css") + svg.DARK_STYLE,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        counted=counted,
        split_commands=split_commands,
    )
