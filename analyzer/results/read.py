"""Result files, read as outcomes. A new runner's format is one `ResultFormat` in `FORMATS`."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtoll.analyzer.results.columns import Layout, NamedColumns, find_layout, flattened
from memtoll.analyzer.results.formats import bfcl, evomembench
from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.results.rows import read_outcomes, without_totals
from memtoll.analyzer.results.values import ColumnReader, number_trials
from memtoll.analyzer.tables import Table, read_table
from memtoll.analyzer.tables.values import cell_text
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store.records import Outcome

FORMATS: tuple[ResultFormat, ...] = (*evomembench.FORMATS, *bfcl.FORMATS)

Pattern = str | Path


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
) -> ResultFiles:
    """The outcomes in a file, or in all the files that globs match, which together are one run."""
    patterns = [pattern] if isinstance(pattern, str | Path) else pattern
    paths = list({path.resolve(): path for each in patterns for path in result_files(each)}.values())
    choices = NamedColumns(task_column, score_column, trial_column, owner_column)
    tables: dict[str, tuple[Table, ResultFormat | None, Layout]] = {}
    for path in paths:
        table, known = _read(path, paths, choices, encoding)
        layout = find_layout(table, known, choices)
        tables.setdefault(table.name, (without_totals(table, layout), known, layout))
    # Trials are numbered across the files, since only one of them may hold trial 0.
    labels = {
        label: layout.trial
        for table, _, layout in tables.values()
        if layout.trial
        for label in ColumnReader(table, layout.task).trial_labels(layout.trial)
    }
    trial_numbers, notes = number_trials(labels.keys(), next(iter(labels.values()), ""))
    found: dict[tuple[str, int | None], tuple[Outcome, Table, int]] = {}
    for table, known, layout in tables.values():
        outcomes, remarks = read_outcomes(table, layout, trial_numbers)
        notes += [*table.notes, *remarks, *_caveats(known, layout)]
        for index, outcome in enumerate(outcomes):
            _, first, first_index = found.setdefault((outcome.task, outcome.trial), (outcome, table, index))
            if first is not table or first_index != index:
                raise _duplicate(outcome, first, first_index, table, index, layout)
    columns = {"task": layout.task, "score": layout.score, "trial": layout.trial, "owner": layout.owner}
    return ResultFiles(
        outcomes=tuple(outcome for outcome, _, _ in found.values()),
        source=escape_surrogates(paths[0].name) + (f" and {len(paths) - 1} more" if len(paths) > 1 else ""),
        format=", ".join(dict.fromkeys(known.name if known else "table" for _, known, _ in tables.values())),
        columns={role: column for role, column in columns.items() if column},
        notes=tuple(dict.fromkeys(notes)),
        trial_labels=trial_numbers,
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


def _read(
    path: Path, paths: Sequence[Path], choices: NamedColumns, encoding: str | None
) -> tuple[Table, ResultFormat | None]:
    signatures = (name for known in FORMATS for name in (known.task, *known.scores))
    table = read_table(path, hints=[*choices.expected(), *signatures], encoding=encoding)
    known = next((known for known in FORMATS if known.fits(table)), None)
    if known and known.prepare:
        table = known.prepare(table, paths)
    if not table.rows:
        raise InputError(
            f"{table.name} has no rows of results. Check that the program which wrote it finished."
        )
    return flattened(table), known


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
        "arms, give each arm a file; else remove one.",
        settings=("trial_column",),
    )
