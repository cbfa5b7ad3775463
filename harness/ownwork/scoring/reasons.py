"""The report's section on why fields failed. It reads no text, so a bundle without bodies remakes it."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import get_args

from duckdb import DuckDBPyConnection

from memtoll.analyzer.document.blocks import Section, TableBlock
from memtoll.analyzer.render.sections import aside, section, table
from memtoll.harness.ownwork.scoring.scorer import Reason
from memtoll.proxy.common.cell import CellKey, value_order

TRACES = {
    "never-stored": "never stored",
    "not-retrieved": "stored, not retrieved",
    "not-used": "in prompt, not used",
    "untraceable": "cannot tell",
}
_TRACE_NOTE = (
    "Failed fields whose task names its evidence. A record that a memory keeps word for word is followed "
    "exactly. Where a model rewrote it, the fact is searched for by its words, so a paraphrase can count as "
    "never stored."
)


def reasons_section(db: DuckDBPyConnection) -> Section | None:
    rows = db.sql(
        "SELECT arm, factors, detail -> '$.fields' FROM episodes WHERE score IS NOT NULL"
    ).fetchall()
    parsed = [(arm, json.loads(factors), json.loads(fields or "{}")) for arm, factors, fields in rows]
    parsed.sort(key=lambda row: ([value_order(value) for _, value in sorted(row[1].items())], row[0]))
    cells: defaultdict[CellKey, Counter[str]] = defaultdict(Counter)
    for arm, factors, fields in parsed:
        counts = cells[CellKey(arm, factors)]
        counts["fields"] += len(fields)
        for verdict in fields.values():
            if verdict["reason"]:
                counts.update(filter(None, ("failed", verdict["reason"], verdict["trace"])))
    total = sum(cells.values(), Counter[str]())
    if not total["failed"]:
        return None
    blocks = [
        _table(cells, {name: name for name in ("fields", "failed", *get_args(Reason))}, "What was answered"),
        aside("Counts of fields over all trials. A stale value no longer held at the task's date."),
    ]
    if any(total[name] for name in TRACES):
        titles = {name: title for name, title in TRACES.items() if name != "untraceable" or total[name]}
        blocks += [_table(cells, titles, "Where the fact was lost"), aside(_TRACE_NOTE)]
    return section("reasons", "Why it failed", *blocks)


def _table(cells: Mapping[CellKey, Counter[str]], titles: dict[str, str], caption: str) -> TableBlock | None:
    rows = [
        {"Cell": cell.label} | {title.capitalize(): f"{counts[name]:,}" for name, title in titles.items()}
        for cell, counts in cells.items()
    ]
    return table(rows, caption=caption)
