"""The report's section on how much of a benchmark's evidence reached the prompt. It reads no text."""

import json
from collections import defaultdict
from statistics import fmean

from duckdb import DuckDBPyConnection

from memtoll.analyzer.document.blocks import Section
from memtoll.analyzer.render.sections import aside, section, table
from memtoll.proxy.common.cell import CellKey

EVIDENCE_RECALL = "evidence_recall"
"""The metric: the share of a task's evidence that its prompt held."""

_NOTE = (
    "Recall is the mean share of a question's evidence turns that its prompt held. It counts the questions "
    "that have an answer and name evidence. One with no answer, as in LoCoMo's category 5, is left out even "
    "if it names some. A memory that rewrites turns has no row."
)


def recall_section(db: DuckDBPyConnection) -> Section | None:
    found = db.sql(f"""
        SELECT arm, factors, avg((metrics ->> '$.{EVIDENCE_RECALL}')::DOUBLE) AS share
        FROM episodes GROUP BY arm, factors, task HAVING share IS NOT NULL ORDER BY arm, factors
    """).fetchall()
    cells: defaultdict[CellKey, list[float]] = defaultdict(list)
    for arm, factors, share in found:
        cells[CellKey(arm, json.loads(factors))].append(share)
    if not cells:
        return None
    rows = [
        {
            "Cell": cell.label,
            "Questions": f"{len(shares):,}",
            "Recall": f"{fmean(shares):.1%}",
            "Some evidence": f"{fmean(share > 0 for share in shares):.1%}",
            "All evidence": f"{fmean(share == 1 for share in shares):.1%}",
        }
        for cell, shares in cells.items()
    ]
    return section("recall", "Retrieval recall", table(rows), aside(_NOTE))
