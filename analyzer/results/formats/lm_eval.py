"""The samples that lm-evaluation-harness writes with `--log_samples`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table

_FILE_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT")
_USUAL_METRICS = ("exact_match", "acc", "acc_norm", "f1")  # older logs do not list theirs


def _benchmark(path: Path) -> str:
    return found[1] if (found := _FILE_NAME.match(path.name)) else ""


def _samples(table: Table, paths: Sequence[Path]) -> Table:
    """A document has a row for each filter, and each benchmark of a group numbers its documents from 0."""
    first, *others = dict.fromkeys(str(row.get("filter")) for row in table.rows)
    if others:
        kept = [index for index, row in enumerate(table.rows) if str(row.get("filter")) == first]
        note = f"Read the filter {first}. For another, use `memtoll import --where filter={others[0]}`."
        table = table.only(kept).with_notes([note])
    benchmark = _benchmark(Path(table.name)) if len(set(map(_benchmark, paths))) > 1 else ""

    def sample(row: dict[str, Any]) -> dict[str, Any]:
        names = row.get("metrics") or _USUAL_METRICS
        answers = row.get("filtered_resps")
        is_text = isinstance(answers, list) and len(answers) == 1 and isinstance(answers[0], str)
        return row | {
            "task": f"{benchmark}/{row.get('doc_id')}" if benchmark else row.get("doc_id"),
            "benchmark": benchmark,
            "metrics": {name: row[name] for name in names if isinstance(row.get(name), int | float)},
            "output": row["filtered_resps"][0] if is_text else None,
        }

    return table.with_rows(list(map(sample, table.rows)))


FORMATS = (
    ResultFormat(
        name="lm-eval",
        signature=("doc_id", "doc", "filtered_resps"),
        needs_objects=("doc",),
        task="task",
        scores=("metrics.*",),
        keep=("metrics.*", "benchmark", "doc.category", "doc.subject", "doc.level", "doc.*type"),
        texts={"question": "doc.question", "expected": "target", "output": "output"},
        prepare=_samples,
    ),
)
