"""Each row's task and owner.

A row with no id of its own is known by its question, so that it pairs with another publisher's row whatever
their order and whatever they call the conversations.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memtoll.analyzer.results.categories import CATEGORY_NAMES, are_categories, is_unanswerable
from memtoll.analyzer.results.columns import CONVERSATION_NAMES, Layout, first_named
from memtoll.analyzer.results.matchers import is_blank
from memtoll.analyzer.results.rows import Identity
from memtoll.analyzer.results.values import ColumnReader
from memtoll.analyzer.tables import Table, column_key
from memtoll.analyzer.tables.values import cell_text
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.questions import question_id
from memtoll.proxy.common.text import escape_surrogates

_CONVERSATION_FILE = re.compile(r"conv(ersation)?[-_ ]?\d+", re.IGNORECASE)


class _Row(NamedTuple):
    file: int
    id: str
    trial: str
    owner: str
    conversation: str
    question: str
    expected: str
    category: str


def identify(files: Sequence[tuple[Table, Layout]]) -> tuple[list[list[Identity]], list[str]]:
    """For each file, the identity of each row; and notes for the user."""
    rows = [row for index, file in enumerate(files) for row in _rows(index, *file)]
    names, notes = _file_names([table.name for table, _ in files]), []
    if any(layout.task_is_question for _, layout in files) or _ids_restart(rows, files):
        identities = _by_question(rows, files[0][0].name, names)
    elif _are_numbered_by_owner(rows):
        identities = [Identity(f"{row.owner}/{row.id}", row.owner) for row in rows]
        notes.append(f"The owners' tasks share ids, so each is named as {identities[0].task!r} is.")
    else:
        are_conversations = all(map(_CONVERSATION_FILE.search, names)) and all(row.question for row in rows)
        owners = (row.owner or (names[row.file] if are_conversations else None) for row in rows)
        identities = [Identity(row.id, owner) for row, owner in zip(rows, owners, strict=True)]
        if all(re.fullmatch(r"\d+\.0", row.id) for row in rows):
            notes.append(
                f"Every id ends in .0, as when pandas holds whole numbers as floats. {rows[0].id!r} will not "
                f"pair with {rows[0].id[:-2]!r} in another arm or in recorded calls. If it should, save the "
                "ids as whole numbers."
            )
    by_file: list[list[Identity]] = [[] for _ in files]
    for row, identity in zip(rows, identities, strict=True):
        by_file[row.file].append(identity)
    return by_file, notes


def _rows(file: int, table: Table, layout: Layout) -> list[_Row]:
    conversation = first_named(table, CONVERSATION_NAMES)
    category, texts = first_named(table, CATEGORY_NAMES), layout.texts
    columns = (layout.trial, layout.owner, conversation, texts.question, texts.expected, category)
    ids = ColumnReader(table, layout.task).tasks()
    return [
        _Row(file, task, *(cell_text(row.get(column)) if column else "" for column in columns))
        for task, row in zip(ids, table.rows, strict=True)
    ]


def _ids_restart(rows: Sequence[_Row], files: Sequence[tuple[Table, Layout]]) -> bool:
    """Whether one id stands for several questions: it names their conversation, or counts within it."""
    if not all(row.question for row in rows):
        return False
    questions = len({(row.id, row.trial, row.question) for row in rows})
    if questions == len({(row.id, row.trial) for row in rows}):
        return False
    if all(column_key(layout.task) in CONVERSATION_NAMES for _, layout in files):
        return True
    return len({(row.file, row.owner or row.conversation, row.id, row.trial) for row in rows}) == len(rows)


def _are_numbered_by_owner(rows: Sequence[_Row]) -> bool:
    owned = {(row.owner, row.id, row.trial) for row in rows if row.owner}
    return len({(row.id, row.trial) for row in rows}) < len(owned) == len(rows)


def _by_question(rows: Sequence[_Row], first_file: str, names: Sequence[str]) -> list[Identity]:
    """A question that comes again is numbered, by its expected answers and then by its owners.

    Rows with no answer come last, since publishers often leave them out, which must not renumber the rest.
    """
    ranks = [(is_unanswerable(row.category), is_blank(row.expected), row.expected) for row in rows]
    ranked = zip(rows, ranks, strict=True)
    distinct = len({(row.question, rank, row.trial, row.owner or row.conversation) for row, rank in ranked})
    if distinct > 1 and 2 * distinct <= len(rows):
        raise InputError(
            f"The {len(rows)} rows of {first_file}{' and the rest' if len(names) > 1 else ''} ask only "
            f"{distinct} questions. If they are trials or arms, name the column of trials, select one arm's "
            "rows, or import each file alone.",
            settings=("trial_column", "where"),
        )
    if are_categories([names[row.file] for row in rows], [row.category for row in rows]):
        names = [""] * len(names)
    owners = [row.owner or row.conversation or names[row.file] for row in rows]
    seen: Counter[tuple[str, str]] = Counter()
    tasks = {}
    for index in sorted(range(len(rows)), key=lambda i: (ranks[i], len(owners[i]), owners[i])):
        key = question_id(rows[index].question), rows[index].trial
        seen[key] += 1
        tasks[index] = question_id(rows[index].question, seen[key])
    return [Identity(tasks[index], owner or None) for index, owner in enumerate(owners)]


def _file_names(names: Sequence[str]) -> list[str]:
    """With one file for each conversation, the part of its path that tells it from the others."""
    if len(names) == 1:
        return [found[0] if (found := _CONVERSATION_FILE.search(Path(names[0]).name)) else ""]
    paths = [Path(name.removesuffix(".gz")).absolute().with_suffix("").parts for name in names]
    shared = set.intersection(*map(set, paths))
    return [escape_surrogates("/".join(part for part in path if part not in shared)) for path in paths]
