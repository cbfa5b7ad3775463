"""Result files, read as outcomes. A new runner's format is one `ResultFormat` in `FORMATS`."""

import glob
import os
import re
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from memtoll.analyzer.results.choices import Choices
from memtoll.analyzer.results.columns import Layout, find_layout, find_texts, flattened, header_hints
from memtoll.analyzer.results.formats import bfcl, evomembench, inspect_ai, lm_eval, promptfoo, tau2
from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.results.identify import identify
from memtoll.analyzer.results.nested import NEEDS_PATH, ONLY_SUMMARY, task_table
from memtoll.analyzer.results.rows import read_outcomes, without_totals
from memtoll.analyzer.results.scoring import scored
from memtoll.analyzer.results.selection import selected
from memtoll.analyzer.results.values import ColumnReader, number_trials
from memtoll.analyzer.tables import Table, read_table
from memtoll.analyzer.tables.documents import SEVERAL_LISTS
from memtoll.analyzer.tables.values import cell_text
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store.records import Outcome

_FIRST_FORMATS = (*evomembench.FORMATS, *bfcl.FORMATS)  # those of release 0.1.0
FORMATS = (*_FIRST_FORMATS, *inspect_ai.FORMATS, *lm_eval.FORMATS, *promptfoo.FORMATS, *tau2.FORMATS)

_SUMMARY_FILE = re.compile(
    r"(?<![a-z])(summary|aggregated?|overall|totals|metrics|stats|statistics)(?![a-z])", re.IGNORECASE
)

Pattern = str | Path
_File = tuple[Table, ResultFormat | None, Layout]


@dataclass(frozen=True)
class ResultFiles:
    outcomes: tuple[Outcome, ...]
    source: str
    """The file's name, without its folder."""
    format: str
    columns: dict[str, str]
    """Where the task, the score and any trial or owner were found."""
    notes: tuple[str, ...]
    """What was skipped or guessed, for the user."""
    encoding_guessed: bool
    trial_labels: dict[str, int]
    """The trial that each value of the trial column became."""
    first_reading: Callable[[], Sequence[Outcome]] = field(default=tuple, compare=False)
    """Gives what release 0.1.0 read in these files, which is nothing if it refused them."""

    def describe_scores(self) -> str:
        scores = [outcome.score for outcome in self.outcomes if outcome.score is not None]
        if set(scores) <= {0, 1}:
            parts = [f"{scores.count(1)} passed, {scores.count(0)} failed"]
        else:
            parts = [f"graded from {min(scores):g} to {max(scores):g}, mean {sum(scores) / len(scores):.4g}"]
        if missing := len(self.outcomes) - len(scores):
            parts.append(f"{missing} with no score")
        if errors := sum(outcome.error is not None for outcome in self.outcomes):
            parts.append(f"{errors} with an error")
        return ", ".join(parts)


def read_results(
    pattern: Pattern | Sequence[Pattern],
    task_column: str | None = None,
    score_column: str | None = None,
    trial_column: str | None = None,
    encoding: str | None = None,
    owner_column: str | None = None,
    *,
    answer_column: str | None = None,
    expected_column: str | None = None,
    match: str | None = None,
    records: str | None = None,
    where: Sequence[str] = (),
) -> ResultFiles:
    """The outcomes in a file, or in all the files that globs match, which together are one run."""
    patterns = [pattern] if isinstance(pattern, str | Path) else pattern
    paths = list({path.resolve(): path for each in patterns for path in result_files(each)}.values())
    choices = Choices(
        task=task_column,
        score=score_column,
        trial=trial_column,
        owner=owner_column,
        answer=answer_column,
        expected=expected_column,
        match=match,
        records=records,
        where=where,
        encoding=encoding,
    )
    return _read_files(paths, choices)


def _first_reading(paths: Sequence[Path], choices: Choices) -> Sequence[Outcome]:
    if choices.records or choices.where or choices.scores_answers:
        return ()
    try:
        return _read_files(paths, replace(choices, first_rules=True)).outcomes
    except InputError:
        return ()


def _laid_out(table: Table, known: ResultFormat | None, choices: Choices) -> _File:
    table, score = (table, choices.score) if known and not choices.scores_answers else scored(table, choices)
    layout = find_layout(table, known, replace(choices, score=score))
    return without_totals(table, layout, rates=not choices.first_rules), known, layout


def _task_files(paths: Sequence[Path], choices: Choices) -> dict[Path, _File]:
    """The files, without any summary of the others. A damaged file is never taken for one."""
    if choices.first_rules:
        return {path: _laid_out(*_read(path, paths, choices), choices) for path in paths}
    named = {path for path in paths if _SUMMARY_FILE.search(path.name)}
    if len(named) == len(paths):  # the word tells none from the rest
        named = {path for path in named if not any(map(str.isdigit, path.name))} if paths[1:] else set()
    files, refusals = {}, []
    for path in paths:
        table = None
        try:
            table, known = _read(path, paths, choices)
            files[path] = _laid_out(table, known, choices)
        except InputError as error:
            if table is None:
                lacks_tasks = error.notice.code in (SEVERAL_LISTS, NEEDS_PATH)
            else:
                lacks_tasks = not find_texts(table, Choices()).question
            if error.notice.code != ONLY_SUMMARY and not (path in named and lacks_tasks):
                raise
            refusals.append(error)
    if not files:
        raise refusals[0]
    asking = {path for path, (_, _, layout) in files.items() if layout.texts.question}
    if asking and files.keys() - asking <= named:  # such as a row for each conversation
        return {path: file for path, file in files.items() if path in asking}
    return files


def _read_files(given: Sequence[Path], choices: Choices) -> ResultFiles:
    files = _task_files(given, choices)
    paths = list(files)
    tables: dict[str, _File] = {}
    for file in files.values():
        tables.setdefault(file[0].name, file)
    identities, remarks = identify([(table, layout) for table, _, layout in tables.values()])
    # Trials are numbered across the files, since only one of them may hold trial 0.
    labels = {
        label: layout.trial
        for table, _, layout in tables.values()
        if layout.trial
        for label in ColumnReader(table, layout.task).trial_labels(layout.trial)
    }
    trial_numbers, notes = number_trials(labels.keys(), next(iter(labels.values()), ""))
    found: dict[tuple[str, int | None], tuple[Outcome, Table, int]] = {}
    notes += [
        f"{path} is a summary, with no row for each task, and was skipped."
        for path in given
        if path not in files
    ]
    notes += remarks
    for (table, known, layout), own in zip(tables.values(), identities, strict=True):
        outcomes, remarks = read_outcomes(table, layout, own, trial_numbers)
        notes += [*table.notes, *remarks, *_caveats(known, layout)]
        for index, outcome in enumerate(outcomes):
            _, first, first_index = found.setdefault((outcome.task, outcome.trial), (outcome, table, index))
            if first is not table or first_index != index:
                raise _duplicate(outcome, first, first_index, table, index, layout)
    outcomes = [outcome for outcome, _, _ in found.values()]
    if all(it.score is None for it in outcomes) and any("output" in it.detail for it in outcomes):
        notes.append("No row has a score. To score the answers, use `memtoll import --run RUN --match M`.")
    columns = {"task": layout.task, "score": layout.score, "trial": layout.trial, "owner": layout.owner}
    return ResultFiles(
        outcomes=tuple(outcomes),
        source=escape_surrogates(paths[0].name) + (f" and {len(paths) - 1} more" if len(paths) > 1 else ""),
        format=", ".join(dict.fromkeys(known.name if known else "table" for _, known, _ in tables.values())),
        columns={role: column for role, column in columns.items() if column},
        notes=tuple(dict.fromkeys(notes)),
        trial_labels=trial_numbers,
        first_reading=partial(_first_reading, given, choices),
        encoding_guessed=any(table.encoding_guessed for table, _, _ in tables.values()),
    )


def result_files(pattern: Pattern) -> list[Path]:
    """The file with this name, else the files that it matches as a glob."""
    path = Path(os.path.expanduser(pattern))
    if os.path.isdir(path):
        raise InputError(
            f"{path} is a folder. Name a file in it, or several with a glob such as '{path}/*.json'."
        )
    if os.path.exists(path):
        return [path]
    if matches := sorted(filter(os.path.isfile, glob.glob(str(path), recursive=True))):
        return list(map(Path, matches))
    if glob.escape(str(path)) != str(path):
        raise InputError(f"No file matches {path}. Check the pattern.")
    neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
    raise InputError(f"There is no file {path}.{did_you_mean(path.name, neighbours) or ' Check the path.'}")


def _read(path: Path, paths: Sequence[Path], choices: Choices) -> tuple[Table, ResultFormat | None]:
    formats = _FIRST_FORMATS if choices.first_rules else FORMATS
    signatures = (name for known in _FIRST_FORMATS for name in (known.task, *known.scores))
    searched: list[str] = []

    def find(name: str, document: Any, expect: Set[str]) -> Table:
        searched.append(name)
        return task_table(name, document, expect, choices, formats)

    table = inspect_ai.archive_table(path) or read_table(
        path,
        hints=[*header_hints(choices), *signatures],
        encoding=choices.encoding,
        find=None if choices.first_rules else find,
        fill_merged=not choices.first_rules,
    )
    if choices.records and not searched:
        raise InputError(
            f"{path} is not one JSON document, so it has no paths.", settings=("records",), code=NEEDS_PATH
        )
    known = next((known for known in formats if known.fits(table)), None)
    if known in _FIRST_FORMATS:  # their files are checked whole
        table = selected(_prepared(table, known, paths), choices.where)
    else:
        table = _prepared(selected(table, choices.where), known, paths)
    if not table.rows:
        raise InputError(
            f"{table.name} has no rows of results. Check that the program which wrote it finished."
        )
    return flattened(table), known


def _prepared(table: Table, known: ResultFormat | None, paths: Sequence[Path]) -> Table:
    if not (known and known.prepare):
        return table
    try:
        return known.prepare(table, paths)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{table.name} has the columns of {known.name}, but not what it writes in them ({error}). "
            "Import the file as the runner wrote it, or keep only the columns that you need."
        ) from error


def _caveats(known: ResultFormat | None, layout: Layout) -> list[str]:
    if known:
        return [known.caveat] if known.caveat else []
    task, memory = (layout.tokens.get(name) for name in ("task_input", "memory_input"))
    if task and memory and "task" not in task[0].lower():
        return [
            f"{memory[0]!r} is counted on top of {task[0]!r}. If it is already inside, subtract it first."
        ]
    return []


def _duplicate(
    outcome: Outcome, first: Table, first_index: int, table: Table, index: int, layout: Layout
) -> InputError:
    what = f"The task {outcome.task!r}" + (f" (trial {outcome.trial})" if outcome.trial else "")
    places = f"{first.where(first_index)} and {table.places[index] if first is table else table.where(index)}"
    problem = f"{what} has duplicate rows: {places}."
    if first is not table:
        return InputError(
            f"{problem} If the files are different trials, import each alone and give its trial's number; if "
            "they are different cells, import each alone.",
            settings=("trial",),
        )
    earlier, later = table.rows[first_index], table.rows[index]
    if differing := [repr(c) for c in layout.kept if cell_text(earlier.get(c)) != cell_text(later.get(c))]:
        problem += f" The rows differ in {', '.join(differing[:5])}."
    return InputError(
        f"{problem} If they are trials, name the column that tells them apart; if they are of different "
        "arms, select one arm's rows; else remove one.",
        settings=("trial_column", "where"),
    )
