"""Mistakes in importing: which earlier imports a new one takes back, and what to warn of."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from memtoll.analyzer.results.columns import Texts
from memtoll.analyzer.results.storing.attach import NewOutcomes
from memtoll.proxy.common.text import counted
from memtoll.proxy.store.records import Outcome, Scoring
from memtoll.proxy.store.runs import Import, Run

_ALIKE = 0.8


def undo_command(run: str) -> str:
    return f"`memtoll forget {run} --last-import`"


def corrected_imports(named: Run, incoming: NewOutcomes) -> list[Import]:
    """The run's imports that these outcomes show to have been mistakes."""
    attempts = named.contents.attempts
    recorded = {task for made in attempts.values() for task, _ in made if task}
    has_arm = bool(named.start.arm) or any(cell.arm for cell in attempts)

    def had_wrong_cell(scoring: Scoring) -> bool:
        return not has_arm and scoring.cell != incoming.cell and scoring.digest == incoming.digest

    def was_wrong_file(scoring: Scoring) -> bool:
        """Most of its tasks are not the run's, whereas these are exactly the run's."""
        tasks = {outcome.task for outcome in scoring.outcomes}
        trials = {outcome.trial for outcome in scoring.outcomes} - {None}
        is_same_place = scoring.cell == incoming.cell and trials == incoming.trials
        return is_same_place and incoming.tasks == recorded and len(tasks - recorded) > len(tasks & recorded)

    return [each for each in named.imports if had_wrong_cell(each.scoring) or was_wrong_file(each.scoring)]


def says_no_more(new: Iterable[Outcome], old: Iterable[Outcome]) -> bool:
    """Whether two readings of one file give the same scores, and the new one no further attribute."""

    def figures(outcomes: Iterable[Outcome]) -> dict[tuple[object, ...], dict[str, str]]:
        return {(o.task, o.trial, o.score, o.error, o.tokens, o.latency_s): o.attributes for o in outcomes}

    now, before = figures(new), figures(old)
    return now.keys() == before.keys() and all(now[key].items() <= before[key].items() for key in now)


def with_texts(old: Scoring, incoming: NewOutcomes) -> tuple[Outcome, ...]:
    """The outcomes of an import of the same file, with any questions and answers that it did not keep."""

    def place(outcome: Outcome) -> tuple[str, int | None]:
        return outcome.task, outcome.trial if len(incoming.trials) > 1 else None

    texts = {
        place(o): {key: o.detail[key] for key in Texts._fields if key in o.detail} for o in incoming.outcomes
    }
    return tuple(replace(o, detail=texts.get(place(o), {}) | o.detail) for o in old.outcomes)


def leftover_notes(run: Run, incoming: NewOutcomes) -> Iterator[str]:
    """Where these outcomes replace only part of an import, and its other tasks may be another file's."""
    recorded = {task for made in run.contents.attempts.values() for task, _ in made}
    for scoring in run.scorings_of(incoming.cell):
        tasks = {outcome.task for outcome in scoring.outcomes}
        if tasks & incoming.tasks and (left := tasks - incoming.tasks - recorded) and scoring.source:
            yield (
                f"The run keeps {counted(len(left), 'other task')} from {scoring.source}, such as "
                f"{min(left)!r}. If that was the wrong file, undo both imports with "
                f"{undo_command(run.name)}, and import this one again."
            )


def mistyped_arm_notes(runs: Iterable[Run], arm: str, run: str) -> Iterator[str]:
    if alike := likely_meant(runs, arm):
        yield f"The arm {arm!r} is new, and is like {alike!r}. If it is mistyped, use {undo_command(run)}."


def likely_meant(runs: Iterable[Run], arm: str) -> str | None:
    """The runs' arm that a new one may be a mistyping of.

    Arms such as `notes-1` and `notes-2` are told apart on purpose, so digits make no likeness.
    """
    arms = {start.arm for each in runs for start in each.starts if start.arm}
    if arm in arms:
        return None
    others = [other for other in sorted(arms) if _letters(other) != _letters(arm)]
    return next(iter(difflib.get_close_matches(arm, others, 1, _ALIKE)), None)


def _letters(name: str) -> str:
    return "".join(letter for letter in name if not letter.isdigit())


def renumbered_trials(labels: Mapping[str, int], earlier: Iterable[Scoring]) -> dict[str, int]:
    """The trial for each of a file's labels, given those of the cell's earlier files.

    Read alone, a file of trial 0 and a file of trial 1 are both trial 1. So a label keeps the trial that it
    had before, and no two labels share one.
    """
    given = {label: trial for scoring in earlier for label, trial in scoring.trial_labels.items()}
    for label, trial in sorted(labels.items(), key=lambda item: item[1]):
        if label not in given:
            given[label] = max(given.values()) + 1 if trial in given.values() else trial
    return {label: given[label] for label in labels}
