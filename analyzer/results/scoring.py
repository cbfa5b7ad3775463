"""Scores for rows that state none: from several judges' votes, or by matching the answer with its key."""

import re
from typing import Any

from memtoll.analyzer.results.choices import Choices
from memtoll.analyzer.results.columns import SCORE_NAMES, VERDICT_NAMES, find_texts, named
from memtoll.analyzer.results.matchers import MATCHERS, NoTolerance, unusable
from memtoll.analyzer.tables import Table, column_key
from memtoll.analyzer.tables.values import cell_text, is_missing, structured, verdict
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import counted

VOTE_NAME = re.compile(r"judg|vote|verdict|grade|llm_score")
_JUDGE = re.compile(
    r"(?:(?<=votes\.)|(?<=judges\.))[^.]+|\d+(\.\d+)?|(?<![a-z])[a-z](?![a-z])|_"
    r"|(gpt|claude|gemini|llama|qwen|mistral|deepseek|sonnet|haiku|opus)(\w|\.\d)*"
)
_Votes = list[list[float]]
_MAJORITY = "majority_vote"
_DEFAULT_MATCH = "normalised"


def scored(table: Table, choices: Choices) -> tuple[Table, str | None]:
    """The table, and its score's column if that was worked out here or named by the user."""
    if choices.scores_answers:
        return _by_matching(table, choices)
    votes = {} if choices.first_rules else _panel(table, choices.score)
    if not votes:
        return table, choices.score
    ballots = [[vote for cast in row for vote in cast] for row in zip(*votes.values(), strict=True)]
    shares = [sum(ballot) / len(ballot) if ballot else None for ballot in ballots]
    table = table.with_column(_MAJORITY, [None if share is None else share > 0.5 for share in shares])
    note = (
        f"A task passes if more than half of its votes in {', '.join(votes)} say so. "
        "Their mean is the metric vote_share."
    )
    return table.with_column("vote_share", shares).with_notes([note]), _MAJORITY


def _panel(table: Table, chosen: str | None) -> dict[str, _Votes]:
    """The columns of several judges' votes, if those are plainly the file's score."""
    stated = set() if chosen else {c for tier in SCORE_NAMES for name in tier for c in named(table, name)}
    panels: dict[str, dict[str, _Votes]] = {}
    for column in table.columns:
        key = column_key(column)
        is_voter = f"{key}.".startswith(f"{column_key(chosen)}.") if chosen else VOTE_NAME.search(key)
        if is_voter and (votes := _votes(table, column)):
            # The columns of a panel differ only in the judge: `judge_correct` and `judge_failed` are none.
            panels.setdefault(_JUDGE.sub("", key), {})[column] = votes
    full = [it for it in panels.values() if len(it) > 1 or any(len(r) > 1 for v in it.values() for r in v)]
    return full[0] if len(full) == 1 and stated <= full[0].keys() else {}


def _votes(table: Table, column: str) -> _Votes | None:
    """Each row's votes in a column, or None if the column holds anything else."""

    def vote(cell: Any) -> float | None:
        if isinstance(cell, dict):
            cell = next(
                (cell[name] for name in (*VERDICT_NAMES, "verdict", "label", "score") if name in cell), cell
            )
        return float(text) if (text := cell_text(cell)) in ("0", "1", "0.0", "1.0") else verdict(cell)

    cells = (structured(row.get(column)) for row in table.rows)
    lists = (cell if isinstance(cell, list) else [cell] for cell in cells)
    rows = [[vote(item) for item in items if not is_missing(item)] for items in lists]
    if not any(rows) or any(None in row for row in rows):
        return None
    return [[each or 0.0 for each in row] for row in rows]


def _by_matching(table: Table, choices: Choices) -> tuple[Table, str]:
    match = choices.match or _DEFAULT_MATCH
    if choices.score:
        raise InputError(
            "A score is either read from a column or worked out from the answers. Choose one way.",
            settings=("score_column", "answer_column", "match"),
        )
    if match not in MATCHERS:
        raise InputError(f"There is no match {match!r}. Give {', '.join(MATCHERS)}.", settings=("match",))
    texts = find_texts(table, choices)
    if not (texts.output and texts.expected) or texts.output == texts.expected:
        raise InputError(
            f"{table.name}: scoring needs a column of given answers and another of expected ones. Name them.",
            settings=("answer_column", "expected_column"),
        )
    scores: list[bool | None] = []
    keyless = 0
    for index, row in enumerate(table.rows):
        answer, expected = row.get(texts.output), structured(row.get(texts.expected))
        if not cell_text(expected) or expected == []:
            keyless += 1
            scores.append(None)
        elif why := unusable(expected, match):
            raise InputError(f"{table.where(index)}: the expected answer {expected!r} {why}.")
        elif not cell_text(answer):
            scores.append(None if cell_text(row.get(table.find("error") or "")) else False)
        else:
            given = structured(answer) if isinstance(expected, list | dict) else answer
            scores.append(MATCHERS[match](given, expected, NoTolerance()))
    if keyless:
        table = table.with_notes(
            [f"{table.name}: no expected answer, so no score, in {counted(keyless, 'row')}."]
        )
    column = f"match:{match}"
    return table.with_column(column, scores), column
