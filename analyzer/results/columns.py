"""Which column holds what: as the user says, else as the file's format says, else by its name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table, column_key
from memtoll.analyzer.tables.table import RUNNER_ID_COLUMNS
from memtoll.analyzer.tables.values import is_missing, number, verdict
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean

Tiers = Sequence[Sequence[str]]
"""Names for a column, the surest first. It is an error if two columns of one tier differ."""

VERDICT_NAMES = (
    *("success", "succeeded", "is_success", "passed", "pass", "pass/fail"),
    *("correct", "is_correct", "solved", "resolved", "成功", "合否", "正誤"),
)
SCORE_NAMES: Tiers = (
    VERDICT_NAMES,
    ("score", "スコア"),
    ("reward", "accuracy", "acc", "exact_match"),
    ("result", "outcome", "verdict", "judgement", "judgment", "grade", "ok", "結果"),
)
_TRIAL_NAMES = ("trial", "trial_id", "trial_number", "trial_index", "試行")
_TRIAL_NAMES_IF_TASKS_REPEAT = ("attempt", "repeat", "repetition", "rep", "epoch")
OWNER = "owner"
_ERROR_NAMES = ("error", "error_message", "exception")
_LATENCY_NAMES = ("latency_s", "duration_s", "elapsed_s")
_TOKEN_NAMES = {
    "task_input": ("task_input_tokens", "input_tokens", "prompt_tokens"),
    "task_output": ("task_output_tokens", "output_tokens", "completion_tokens"),
    "memory_input": ("memory_input_tokens",),
    "memory_output": ("memory_output_tokens",),
    "embedding": ("embedding_tokens",),
}
_DEEPEST_COLUMN = 5
_COLUMNS_SHOWN = 25


@dataclass(frozen=True)
class NamedColumns:
    """The columns that the user named."""

    task: str | None = None
    score: str | None = None
    trial: str | None = None
    owner: str | None = None

    def expected(self) -> list[str]:
        """The column names that help to find the header row."""
        usual = (name for tier in (*RUNNER_ID_COLUMNS, *SCORE_NAMES) for name in tier)
        return [*usual, *filter(None, (self.task, self.score, self.trial, self.owner))]


@dataclass(frozen=True)
class Layout:
    task: str
    score: str
    trial: str | None
    owner: str | None
    error: str | None
    latency: str | None
    tokens: Mapping[str, Sequence[str]]
    kept: Mapping[str, str]
    """Each further column to keep, with its name as a metric or an attribute."""


def flattened(table: Table) -> Table:
    """The table with each value of a nested object in a column named by its path."""

    def flatten(row: dict[str, Any], prefix: str, depth: int) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for key, value in row.items():
            if isinstance(value, dict) and depth < _DEEPEST_COLUMN and column_key(key) not in _ERROR_NAMES:
                flat |= flatten(value, f"{prefix}{key}.", depth + 1)
            else:
                flat[prefix + key] = value
        return flat

    if not any(isinstance(value, dict) for row in table.rows for value in row.values()):
        return table
    rows = [flatten(row, "", 1) for row in table.rows]
    return replace(table, columns=tuple(dict.fromkeys(key for row in rows for key in row)), rows=rows)


def find_layout(table: Table, known: ResultFormat | None, choices: NamedColumns) -> Layout:
    task = _choose(table, "task", choices.task, [[known.task]] if known else RUNNER_ID_COLUMNS)
    scores = [[name] for name in known.scores] if known else _score_tiers(table)
    score = _choose(table, "score", choices.score, scores)
    if choices.trial:
        trial: str | None = _choose(table, "trial", choices.trial, ())
    else:
        repeats = len({str(row.get(task)) for row in table.rows}) < len(table.rows)
        trial = _first(table, (*_TRIAL_NAMES, *(_TRIAL_NAMES_IF_TASKS_REPEAT if repeats else ())))
    if len({task, score, trial}) < 3:
        raise InputError(
            f"{table.name}: the task ({task!r}), the score ({score!r}) and the trial each need a column of "
            "their own. Name them.",
            settings=("task_column", "score_column", "trial_column"),
        )
    if known:
        tokens = {field: [c for c in map(table.find, names) if c] for field, names in known.tokens.items()}
    else:
        tokens = {field: [c] for field, names in _TOKEN_NAMES.items() if (c := _first(table, names))}
    error = _first(table, _ERROR_NAMES)
    if error and any(number(row.get(error), ".") not in (None, 0, 1) for row in table.rows):
        error = None  # a measured error, such as a distance from the answer
    latency = _first(table, [known.latency] if known and known.latency else _LATENCY_NAMES)
    used = {task, score, trial, error, latency, *(column for names in tokens.values() for column in names)}
    others = [column for column in table.columns if column not in used and _is_kept(column, known)]
    # The owner's column is kept too, so that a report can be split by it under its own name.
    owner = _choose(table, "owner", choices.owner, ()) if choices.owner else _first(table, [OWNER])
    return Layout(task, score, trial, owner, error, latency, tokens, kept=_names(others))


def _named(table: Table, name: str) -> list[str]:
    """The column with this name, else the nested ones whose path ends in it."""
    if found := table.find(name):
        return [found]
    return [column for column in table.columns if column_key(column).endswith(f".{column_key(name)}")]


def _first(table: Table, names: Sequence[str]) -> str | None:
    return next((found[0] for name in names if len(found := _named(table, name)) == 1), None)


def _score_tiers(table: Table) -> Tiers:
    """A `score` of only 0s and 1s is a verdict too, and `value` counts only if it holds verdicts."""

    def holds_verdicts(name: str) -> bool:
        cells = (row.get(column) for column in _named(table, name) for row in table.rows)
        return all(is_missing(cell) or _meaning(cell) in (0, 1) for cell in cells)

    first = (*VERDICT_NAMES, *filter(holds_verdicts, ["score"]))
    return first, *SCORE_NAMES[1:], list(filter(holds_verdicts, ["value"]))


def _meaning(cell: Any) -> object:
    readings = (verdict(cell), number(cell, "."), number(cell, ","), "" if is_missing(cell) else str(cell))
    return next(reading for reading in readings if reading is not None)


def _choose(table: Table, role: str, chosen: str | None, tiers: Tiers) -> str:
    settings = (f"{role}_column",)
    tiers = [[chosen]] if chosen else tiers
    plain = ([column for column in map(table.find, names) if column] for names in tiers)
    nested = ([column for name in names for column in _named(table, name)] for names in tiers)
    for found in chain(plain, nested):
        same = str if role in ("task", "owner") else _meaning
        if len(found) > 1 and any(len({same(row.get(c)) for c in found}) > 1 for row in table.rows):
            raise InputError(
                f"{table.name}: the {role} could be in {' or '.join(map(repr, found))}, which differ. "
                "Name one.",
                settings=settings,
            )
        if found:
            return found[0]
    shown = ", ".join(repr(column[:60]) for column in table.columns[:_COLUMNS_SHOWN])
    columns = f"Its columns are {shown}{' and more' if len(table.columns) > _COLUMNS_SHOWN else ''}."
    if chosen:
        hint = did_you_mean(chosen, table.columns)
        raise InputError(
            f"{table.name} has no column {chosen!r} for the {role}. {columns}{hint}", settings=settings
        )
    raise InputError(
        f"{table.name}: no column is clearly the {role}. {columns} Name one, or call it "
        f"{tiers[0][0]!r} in a header row.",
        settings=settings,
    )


def _is_kept(column: str, known: ResultFormat | None) -> bool:
    def matches(patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(column_key(column), pattern) for pattern in patterns)

    return known is None or (matches(known.keep) and not matches(known.derived))


def _names(columns: Sequence[str]) -> dict[str, str]:
    """A nested value goes by the last part of its path, if no other column does."""
    ends = {column: column_key(column.rpartition(".")[2]) for column in columns}
    taken = list(ends.values())
    return {
        column: end if end.isidentifier() and taken.count(end) == 1 else column_key(column)
        for column, end in ends.items()
    }
