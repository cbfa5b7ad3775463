"""Turning each row of a result table into an outcome."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import xxhash

from memtoll.analyzer.results.columns import QUESTION_NAMES, VERDICT_NAMES, Layout
from memtoll.analyzer.results.direction import LOSS_COLUMN, reads_as_loss
from memtoll.analyzer.results.values import ColumnReader
from memtoll.analyzer.tables import Table, column_key
from memtoll.analyzer.tables.values import MARKS, cell_text, is_missing, number, verdict
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed, escape_surrogates
from memtoll.proxy.store.records import Outcome, TokenColumns

_TOTAL = re.compile(r"(grand |sub)?totals?:?|overall:?|gesamt|summe|合計|平均", re.IGNORECASE)
_MAYBE_TOTAL = re.compile(r"(sum|mean|average|avg|all):?", re.IGNORECASE)  # also the names of coding tasks
_RATE = re.compile(
    r"((overall|total|mean|average|avg) )?"
    r"(acc|accuracy|score|result|passed|correct|(pass|success)[ _]rate)\W*",
    re.IGNORECASE,
)
_ROUNDING = 0.0051
_LABEL_NAME = re.compile(
    r"(.*_)?(id|category|group|tier|level|difficulty|cluster|type|split|seed|date)|column_\d+"
)
_BODY_NAME = re.compile(r"(.*_)?(prompt|question|input|output|response|completion|answer|prediction)")
_ATTRIBUTE_CHARACTERS = 200


class Identity(NamedTuple):
    task: str
    owner: str | None


def without_totals(table: Table, layout: Layout, *, rates: bool) -> Table:
    """Drop any rows of totals from the foot of the table. With `rates`, also one such as `Accuracy, 0.75`."""

    def is_total(row: dict[str, Any]) -> bool:
        label = cell_text(row.get(layout.task)) or next(filter(None, map(cell_text, row.values())), "")
        score = row.get(layout.score)
        is_plain = verdict(score) is not None or cell_text(score) in ("0", "1")
        return bool(_TOTAL.fullmatch(label) or (_MAYBE_TOTAL.fullmatch(label) and not is_plain))

    end = len(table.rows)
    if rates:
        end = _start_of_rates(table, layout)
    while end > 1 and is_total(table.rows[end - 1]):
        end -= 1
    notes = [
        f"{table.where(index)} is a row of totals, and was skipped." for index in range(end, len(table.rows))
    ]
    return replace(table, rows=table.rows[:end], places=table.places[:end]).with_notes(notes)


def _start_of_rates(table: Table, layout: Layout) -> int:
    """A task may be called `accuracy`, so such a row is a footer only if it sums up the scores above it."""

    def figure(row: dict[str, Any]) -> float | None:
        cell = row.get(layout.score)
        readings = (verdict(cell), *(number(cell, mark) for mark in MARKS))
        return next((reading for reading in readings if reading is not None), None)

    start = len(table.rows)
    while start > 2 and any(
        name.fullmatch(cell_text(table.rows[start - 1].get(layout.task))) for name in (_RATE, _TOTAL)
    ):
        start -= 1
    footer = [value for value in map(figure, table.rows[start:]) if value is not None]
    if footer and (scores := [value for value in map(figure, table.rows[:start]) if value is not None]):
        means = sum(scores) / len(scores), sum(scores) / start
        near = any(
            abs(it / scale - mean) < _ROUNDING for it in footer for scale in (1, 100) for mean in means
        )
        if near or sum(scores) in footer or (set(scores) <= {0, 1} and not set(footer) <= {0, 1}):
            return start
    return len(table.rows)


@dataclass
class _Extras:
    """The kept columns, by what each turned out to be."""

    metrics: dict[str, list[float | None]] = field(default_factory=dict)
    attributes: dict[str, list[str]] = field(default_factory=dict)
    bodies: dict[str, list[str]] = field(default_factory=dict)
    """Prompts, answers and the like, which are no attributes."""
    notes: list[str] = field(default_factory=list)


def read_outcomes(
    table: Table, layout: Layout, identities: Sequence[Identity], trial_numbers: Mapping[str, int]
) -> tuple[list[Outcome], list[str]]:
    """The outcomes, and notes for the user."""
    cells = ColumnReader(table, layout.task)
    blank = [None] * len(table.rows)
    scores = cells.scores(layout.score)
    if column_key(layout.score) in VERDICT_NAMES:
        for index, score in enumerate(scores):
            if score is not None and not 0 <= score <= 1:
                problem = (
                    "is neither a pass (1) nor a failure (0). If it marks a task with no verdict, empty the "
                    "cell. Otherwise mend it, or call a graded column 'score'."
                )
                raise cells.cell_error(index, layout.score, problem)
    trials = [trial_numbers[label] for label in cells.trial_labels(layout.trial)] if layout.trial else blank
    errors = cells.errors(layout.error) if layout.error else blank
    latencies = (
        cells.numbers(layout.latency, "is not a number of seconds. Mend it.") if layout.latency else blank
    )
    dollars = cells.numbers(layout.usd, "is not a sum of dollars. Mend it.") if layout.usd else blank
    counts = {name: list(map(cells.counts, columns)) for name, columns in layout.tokens.items()}
    extras = _extras(cells, layout.kept)
    private = {key: list(map(cell_text, cells.raw(c))) for key, c in layout.texts._asdict().items() if c}
    if -1 in scores and set(scores) <= {-1, 0, 1, None} and 0 in scores:
        extras.notes.append(
            f"{table.where(scores.index(-1))}: the score -1 stands among 0s and 1s. If it marks a judge's "
            "failure, empty such cells and import again into this run, so that they count as missing."
        )
    texts_kept = extras.bodies | extras.attributes
    questions = {name: texts for name, texts in texts_kept.items() if name in QUESTION_NAMES}
    if "question" in private and not questions:
        questions = {"question": private["question"]}
    loss = {LOSS_COLUMN: escape_surrogates(layout.score)} if reads_as_loss(layout.score) else {}
    outcomes = []
    for row, (task, owner) in enumerate(identities):
        tokens = {
            name: sum(known)
            for name, columns in counts.items()
            if (known := [count for column in columns if (count := column[row]) is not None])
        }
        # A runner that loses a task loses its counters too, and writes zeros for what was really spent.
        lost = errors[row] is not None and not any(tokens.values())
        # Runners write 0 where they know no price.
        stated = {"usd": usd} if (usd := dollars[row]) and usd > 0 else {}
        bodies = sorted((name, texts[row]) for name, texts in extras.bodies.items() if texts[row])
        outcomes.append(
            Outcome(
                task=task,
                trial=trials[row],
                owner=owner,
                score=scores[row],
                error=errors[row],
                metrics={
                    name: v for name, values in extras.metrics.items() if (v := values[row]) is not None
                },
                attributes={name: texts[row] for name, texts in extras.attributes.items() if texts[row]},
                tokens=TokenColumns(**tokens) if tokens and not lost else None,
                latency_s=None if lost and not latencies[row] else latencies[row],
                detail=_hashes(bodies, {name: texts[row] for name, texts in questions.items()})
                | loss
                | stated
                | {key: texts[row] for key, texts in private.items() if texts[row]},
            )
        )
    return outcomes, extras.notes


def _hashes(bodies: list[tuple[str, str]], questions: Mapping[str, str]) -> dict[str, Any]:
    """Two trials may differ only in their answers, and two arms may give one id to unlike questions."""
    words = {name: re.findall(r"\w+", composed(text).casefold()) for name, text in questions.items() if text}
    asked = {name: xxhash.xxh3_64_hexdigest(ascii(found).encode()) for name, found in words.items()}
    detail = {"text_hash": xxhash.xxh3_64_hexdigest(repr(bodies).encode())} if bodies else {}
    return {**detail, "asked": asked} if asked else detail


def _extras(cells: ColumnReader, kept: Mapping[str, str]) -> _Extras:
    extras = _Extras()
    for column, name in kept.items():
        name, raw = escape_surrogates(name), cells.raw(column)
        texts = list(map(cell_text, raw))
        present = [cell for cell in raw if not is_missing(cell)]
        is_long = any(len(text) > _ATTRIBUTE_CHARACTERS for text in texts)
        if is_long or _BODY_NAME.fullmatch(name) or any(isinstance(cell, list | dict) for cell in present):
            extras.bodies[name] = texts
            continue
        is_label = _LABEL_NAME.fullmatch(name) or any(re.match(r"0\d", text) for text in texts)
        if present and not is_label and 2 * sum(map(_is_figure, present)) >= len(present):
            try:
                extras.metrics[name] = cells.numbers(column, "is not a number.", verdicts=True)
                continue
            except InputError as error:
                extras.notes.append(f"{error} Until then the column is kept as text, not as a metric.")
        extras.attributes[name] = texts
    return extras


def _is_figure(cell: Any) -> bool:
    is_boolean = isinstance(cell, bool) or (isinstance(cell, str) and cell.lower() in ("true", "false"))
    return is_boolean or any(number(cell, mark) is not None for mark in MARKS)
