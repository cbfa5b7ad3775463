"""BFCL's results, which take two files: the result file lists every task, and the score file the failures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table, read_table
from memtoll.proxy.common.errors import InputError

_INFERENCE_ERROR = "Error during inference"
# Under each of its two folders BFCL writes MODEL/GROUP/FILE, and at most MODEL/agentic/memory/BACKEND/FILE.
_DEEPEST = 5


def _from_scores(scores: Table, paths: Sequence[Path]) -> Table:
    return _join(_companion(scores, "score", "result", paths), scores)


def _from_results(results: Table, paths: Sequence[Path]) -> Table:
    return _join(results, _companion(results, "result", "score", paths))


def _companion(table: Table, own: str, other: str, given: Sequence[Path]) -> Table:
    path = Path(table.name).absolute()
    name = f"{path.stem.removesuffix(own)}{other}{path.suffix}"
    for candidates in _places(path, name, own, other, given):
        if len(found := {candidate.resolve() for candidate in candidates if candidate.is_file()}) == 1:
            return read_table(found.pop()).warn_of_notes()
    first = "Run `bfcl evaluate` if you have not, and name" if other == "score" else "Name"
    raise InputError(
        f"{table.name} is a BFCL {own} file. Only the result file lists every task, and only the score "
        f"file the failures, but {name} was not found. {first} both files."
    )


def _places(path: Path, name: str, own: str, other: str, given: Sequence[Path]) -> Iterator[list[Path]]:
    """Where the other file may be, the surest place first."""
    yield [file for file in given if file.name == name]
    yield [path.with_name(name)]
    for top in path.parents[:_DEEPEST]:
        if own in top.name:
            yield [top.with_name(top.name.replace(own, other)) / path.with_name(name).relative_to(top)]
    if len(given) == 2 and not all(file.stem.endswith(own) for file in given):  # the two were renamed
        yield [file for file in given if file.absolute() != path]


def _join(results: Table, scores: Table) -> Table:
    summary, *failures = scores.rows or [{}]
    failed = {str(failure.get("id")): failure for failure in failures}
    ids = [str(row.get("id")) for row in results.rows]
    counts = summary.get("total_count"), summary.get("correct_count")
    # Anything less than full agreement would count a task that was never scored as a pass.
    if counts != (len(ids), len(ids) - len(failed)) or not failed.keys() <= set(ids):
        raise InputError(
            f"{scores.name} does not score {results.name}: it says that {counts[1]} of {counts[0]} tasks "
            f"passed and lists {len(failed)} failures, where the result file has {len(ids)} tasks and "
            f"{len(failed.keys() & set(ids))} of those failures. Run `bfcl evaluate` again."
        )
    rows = [_row(result, failed.get(task)) for task, result in zip(ids, results.rows, strict=True)]
    name = str(Path(results.name).resolve())  # the same from either file, so that the pair is read once
    return Table(name, tuple(rows[0]) if rows else (), rows, results.places)


def _row(result: dict[str, Any], failure: dict[str, Any] | None) -> dict[str, Any]:
    answer = result.get("result")
    reason = failure or {}
    if isinstance(reason.get("error"), dict):
        reason = reason["error"]
    return {
        "id": result.get("id"),
        "valid": failure is None,
        "category": str(result.get("id")).partition(":")[0].rpartition("_")[0],
        "error_type": reason.get("error_type"),
        "error": answer if isinstance(answer, str) and answer.startswith(_INFERENCE_ERROR) else None,
        **{key: _total(result.get(key)) for key in ("input_token_count", "output_token_count", "latency")},
    }


def _total(value: Any) -> Any:
    """A multi-turn task has a figure for each step of each turn."""
    if not isinstance(value, list):
        return value
    parts = [_total(part) for part in value]
    return sum(parts) if all(isinstance(part, int | float) for part in parts) else None


_SCORES = ResultFormat(
    name="BFCL",
    signature=("accuracy", "correct_count", "total_count"),
    task="id",
    scores=("valid",),
    tokens={"task_input": ("input_token_count",), "task_output": ("output_token_count",)},
    latency="latency",
    prepare=_from_scores,
)
FORMATS = (
    _SCORES,
    replace(_SCORES, signature=("id", "result", "input_token_count"), files="*.json", prepare=_from_results),
    # Where every task ended in an error, there are no counts.
    replace(_SCORES, signature=("id", "result"), files="BFCL_*_result.json", prepare=_from_results),
)
