"""Which column holds what: as the user says, else as the file's format says, else by its name."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any, NamedTuple

from memtoll.analyzer.results.choices import Choices
from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table, column_key
from memtoll.analyzer.tables.table import RUNNER_ID_COLUMNS, RUNNER_ID_TIERS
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
    ("llm_score", "judge_score", "llm_judge_score", "llm_judge", "llm_judgment", "autoeval_label.label"),
)
LABEL_NAMES = ("label", "judge_label", "llm_label", "eval_label", "evaluation")
_JUDGES_WORD = re.compile(r"(in)?correct|wrong|pass(ed)?|fail(ed)?", re.IGNORECASE)
QUESTION_NAMES = ("question", "query", "prompt", "input", "problem")
EXPECTED_NAMES = (
    *("expected", "expected_answer", "expected_output", "gold", "gold_answer", "golden_answer"),
    *("ground_truth", "ground_truth_answer", "reference_answer", "correct_answer", "answer"),
)
_VAGUE_EXPECTED_NAMES = ("target", "reference")
_OUTPUT_NAMES = (
    *("response", "output", "prediction", "hypothesis", "completion", "generated_answer"),
    *("predicted_answer", "model_answer", "model_response", "model_output", "given_answer", "pred"),
)
CONVERSATION_KEY = re.compile(r".*(conv|user|sample|session|dialog)\D*\d+", re.IGNORECASE)
CONVERSATION_NAMES = ("conversation_id", "conv_id", "sample_id", "user_id", "conversation_idx")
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


class Texts(NamedTuple):
    """The columns of private text, each under its key in an outcome's `detail`."""

    question: str | None = None
    expected: str | None = None
    output: str | None = None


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
    texts: Texts
    task_is_question: bool
    """The rows have no ids."""
    usd: str | None


def header_hints(choices: Choices) -> list[str]:
    """The column names that help to find the header row."""
    return [*RUNNER_ID_COLUMNS, *(name for tier in SCORE_NAMES for name in tier), *choices.columns]


def flat_row(row: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, dict) and depth < _DEEPEST_COLUMN and column_key(key) not in _ERROR_NAMES:
            flat |= flat_row(value, f"{prefix}{key}.", depth + 1)
        else:
            flat[prefix + key] = value
    return flat


def flattened(table: Table) -> Table:
    """The table with each value of a nested object in a column named by its path."""
    if not any(isinstance(value, dict) for row in table.rows for value in row.values()):
        return table
    return table.with_rows(list(map(flat_row, table.rows)))


def find_texts(table: Table, choices: Choices, known: ResultFormat | None = None) -> Texts:
    """`answer` is the key where another column has the given answer, and the reverse."""
    if choices.first_rules:
        return Texts()
    stated = {role: table.find(name) for role, name in (known.texts if known else {}).items()}
    output = choices.answer and choose(table, "answer", choices.answer, ())
    expected = choices.expected and choose(table, "expected", choices.expected, ())
    output = output or stated.get("output") or _first_text(table, _OUTPUT_NAMES, but=expected)
    # Beside no given answer, a `target` or a `reference` may be any label.
    vague = _VAGUE_EXPECTED_NAMES if output or table.find("answer") else ()
    expected = expected or stated.get("expected") or _first_text(table, (*EXPECTED_NAMES, *vague), but=output)
    if expected and not output and column_key(expected) == "answer" and not choices.expected:
        expected, output = _first_text(table, vague), expected
    output = output or _first_text(table, ["answer"], but=expected)
    return Texts(stated.get("question") or _first_text(table, QUESTION_NAMES), expected, output)


def _first_text(table: Table, names: Sequence[str], but: str | None = None) -> str | None:
    """A nested `usage.input` is a count, so a nested column must hold text."""
    plain = filter(None, map(table.find, names))
    nested = (c for name in names for c in named(table, name) if isinstance(table.rows[0].get(c), str))
    return next((column for column in chain(plain, nested) if column != but), None)


def find_layout(table: Table, known: ResultFormat | None, choices: Choices) -> Layout:
    texts = find_texts(table, choices, known)
    ids = [[known.task]] if known else RUNNER_ID_TIERS
    has_id = choices.task or any(named(table, name) for tier in ids for name in tier)
    task = texts.question if texts.question and not has_id else choose(table, "task", choices.task, ids)
    score = choose(
        table, "score", choices.score, _known_scores(table, known) if known else _score_tiers(table)
    )
    if known and known.trial and not choices.trial:
        choices = replace(choices, trial=known.trial)
    if choices.trial:
        trial: str | None = choose(table, "trial", choices.trial, ())
    else:
        repeats = len({str(row.get(task)) for row in table.rows}) < len(table.rows)
        trial = first_named(table, (*_TRIAL_NAMES, *(_TRIAL_NAMES_IF_TASKS_REPEAT if repeats else ())))
    if len({task, score, trial}) < 3:
        raise InputError(
            f"{table.name}: the task ({task!r}), the score ({score!r}) and the trial each need a column of "
            "their own. Name them.",
            settings=("task_column", "score_column", "trial_column"),
        )
    if known:
        tokens = {field: [c for c in map(table.find, names) if c] for field, names in known.tokens.items()}
    else:
        tokens = {field: [c] for field, names in _TOKEN_NAMES.items() if (c := first_named(table, names))}
    error = first_named(table, _ERROR_NAMES)
    if error and any(number(row.get(error), ".") not in (None, 0, 1) for row in table.rows):
        error = None  # a measured error, such as a distance from the answer
    latency = first_named(table, [known.latency] if known and known.latency else _LATENCY_NAMES)
    usd = table.find(known.usd) if known and known.usd else None
    used = {task, score, trial, error, latency, *(column for names in tokens.values() for column in names)}
    if not has_id:
        used.add(OWNER)
    stated = known.texts.values() if known else ()
    others = [c for c in table.columns if c not in used and (_is_kept(c, known) or c in stated)]
    # The owner's column is kept too, so that a report can be split by it under its own name.
    owner = choose(table, "owner", choices.owner, ()) if choices.owner else first_named(table, [OWNER])
    return Layout(task, score, trial, owner, error, latency, tokens, _names(others), texts, not has_id, usd)


def named(table: Table, name: str) -> list[str]:
    """The column with this name, else the nested ones whose path ends in it."""
    if found := table.find(name):
        return [found]
    return [column for column in table.columns if column_key(column).endswith(f".{column_key(name)}")]


def first_named(table: Table, names: Sequence[str]) -> str | None:
    return next((found[0] for name in names if len(found := named(table, name)) == 1), None)


def _known_scores(table: Table, known: ResultFormat) -> Tiers:
    return [
        [found]
        for name in known.scores
        for found in [column for column in table.columns if fnmatchcase(column, name)] or [name]
    ]


def _score_tiers(table: Table) -> Tiers:
    """A `score` of only 0s and 1s is a verdict too, and `value` counts only if it holds verdicts."""

    def holds_verdicts(name: str) -> bool:
        cells = (row.get(column) for column in named(table, name) for row in table.rows)
        return all(is_missing(cell) or _meaning(cell) in (0, 1) for cell in cells)

    first = (*VERDICT_NAMES, *filter(holds_verdicts, ["score"]))
    tiers = first, *SCORE_NAMES[1:-1], list(filter(holds_verdicts, ["value"]))
    # A judge's own column comes after all of these, also where they are nested.
    if any(named(table, name) for tier in tiers for name in tier):
        return tiers
    if any(named(table, name) for name in SCORE_NAMES[-1]):
        return (*tiers, SCORE_NAMES[-1])
    labels = (column for name in LABEL_NAMES for column in named(table, name))
    return (*tiers, [column for column in labels if is_judges_label(row.get(column) for row in table.rows)])


def is_judges_label(cells: Iterable[Any]) -> bool:
    """Whether they say CORRECT or WRONG, or the like. A label of 1 or `yes` may be the expected answer."""
    words = [str(cell).strip() for cell in cells if not is_missing(cell)]
    return bool(words) and all(map(_JUDGES_WORD.fullmatch, words))


def _meaning(cell: Any) -> object:
    readings = (verdict(cell), number(cell, "."), number(cell, ","), "" if is_missing(cell) else str(cell))
    return next(reading for reading in readings if reading is not None)


def choose(table: Table, role: str, chosen: str | None, tiers: Tiers, setting: str = "") -> str:
    settings = (setting or f"{role}_column",)
    tiers = [[chosen]] if chosen else tiers
    plain = ([column for column in map(table.find, names) if column] for names in tiers)
    nested = ([column for name in names for column in named(table, name)] for names in tiers)
    for found in chain(plain, nested):
        same = str if role not in ("score", "trial") else _meaning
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
