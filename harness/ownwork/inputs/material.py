"""The three inputs together: what must hold between them, and where they overlap."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from memtoll.harness.ownwork.inputs.history import Record, read_histories
from memtoll.harness.ownwork.inputs.tasks import Task, read_tasks
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.words import normalise, terms

_NEARLY_THE_SAME = 0.95  # the share of their words that two texts have in common
_SHORTEST_QUOTE = 12  # characters; a shorter prompt turns up in a record by chance
_EXAMPLES = 3
_READ_AS_LOCKED = (
    "The history and tasks are read as release 0.1.0 read them when this study was locked. Today's reading "
    "of their dates, numbers or stray files differs, and a new study would use it."
)


@dataclass(frozen=True)
class Material:
    histories: Mapping[str | None, tuple[Record, ...]]
    """By owner. A study without owners has one, under None."""
    splits: Mapping[str, Mapping[str, Task]]
    """`test` and `dev`, each by id."""
    places: Mapping[str, str]
    """Where each task stands in its file."""
    notes: tuple[str, ...]


def read_material(
    history: Path | None,
    test: Path,
    dev: Path | None,
    owner_column: str | None = None,
    first_rules: bool = False,
) -> Material:
    """With `first_rules`, the files are read as release 0.1.0 read them. Without `history`, all are empty."""
    for answers in filter(None, (test, dev)):
        if history and answers.resolve().is_relative_to(history.resolve()):
            raise InputError(
                f"The tasks in {answers} are part of the history {history}, so a memory would read their "
                "answers. Keep the two apart."
            )
    histories, notes = read_histories(history, owner_column, first_rules) if history else ({}, [])
    tested, test_notes = read_tasks(test, "test", owner_column, first_rules)
    tuning, dev_notes = read_tasks(dev, "dev", owner_column, first_rules) if dev else ([], [])
    if {task.id for task, _ in tested} & {task.id for task, _ in tuning}:  # both count from 1, say
        tuning = [(replace(task, id=f"dev/{task.id}"), place) for task, place in tuning]
    if not history:
        histories = {task.owner: () for task, _ in tested + tuning}
    known = {owner: {record.id for record in records} for owner, records in histories.items()}
    for task, place in tested + tuning:
        if task.owner and task.owner not in known:
            hint = did_you_mean(task.owner, list(filter(None, known))) or " Add some, or remove the task."
            raise InputError(f"{place}: the history has no record of the owner {task.owner!r}.{hint}")
    splits = {
        split: {task.id: _with_known_evidence(task, known[task.owner], place) for task, place in tasks}
        for split, tasks in (("test", tested), ("dev", tuning))
    }
    places = {task.id: place for task, place in tested + tuning}
    return Material(histories, splits, places, (*notes, *test_notes, *dev_notes))


def as_first_locked(read: Callable[[bool], Material]) -> Material:
    """The material of a study that release 0.1.0 locked, whose hashes hold the files as it read them."""
    try:
        first = read(True)
    except InputError:  # the files have changed since
        return read(False)
    with suppress(InputError):
        if (now := read(False)).histories == first.histories and now.splits == first.splits:
            return now
    return dataclasses.replace(first, notes=(*first.notes, _READ_AS_LOCKED))


def _with_known_evidence(task: Task, known: Set[str], place: str) -> Task:
    def record_id(name: str) -> str:
        for spelling in (name, name.rpartition(".")[0]):  # a note may be named as its file is
            if spelling in known:
                return spelling
        otherwise = f" Give a record's id, such as {min(known)!r}." if known else " The study has none."
        hint = did_you_mean(name, known) or otherwise
        raise InputError(f"{place}: the evidence {name!r} is not in the history.{hint}")

    keys = {
        name: replace(key, evidence=tuple(map(record_id, key.evidence))) for name, key in task.keys.items()
    }
    return replace(task, keys=keys)


def overlaps(material: Material) -> Iterator[str]:
    """A sentence for each way in which one input gives another away."""
    history = {owner: {it.id: it.text for it in records} for owner, records in material.histories.items()}
    test, dev = _prompts(material.splits["test"]), _prompts(material.splits["dev"])
    for tasks, others, sentence, quoted in (
        (test, history, "test tasks also stand in the history, so memory may only be copying", True),
        (dev, history, "tuning tasks also stand in the history", True),
        (test, dev, "test tasks repeat a tuning task, so tuning has seen them", False),
    ):
        pairs = [
            pair for owner, own in tasks.items() for pair in _repeats(own, others.get(owner, {}), quoted)
        ]
        if pairs:
            yield f"Overlap: {len(pairs)} of {sum(map(len, tasks.values()))} {sentence} ({_some(pairs)})."
    ends = {
        owner: max((it.date or "" for it in records), default="")
        for owner, records in material.histories.items()
    }
    tested = material.splits["test"].values()
    if early := [task.id for task in tested if task.query.date and task.query.date < ends[task.owner]]:
        end = f"the history ends on {ends[None]}" if None in ends else "their owner's history ends"
        yield (
            f"{len(early)} of {len(tested)} test tasks are dated before {end}, so "
            f"memory knows their future ({_some(early)})."
        )


def _prompts(tasks: Mapping[str, Task]) -> dict[str | None, dict[str, str]]:
    """By owner, and then by id."""
    prompts: dict[str | None, dict[str, str]] = {}
    for task in tasks.values():
        prompts.setdefault(task.owner, {})[task.id] = task.query.text
    return prompts


def _some(examples: Sequence[str]) -> str:
    return ", ".join(examples[:_EXAMPLES]) + (", ..." if len(examples) > _EXAMPLES else "")


def _repeats(tasks: Mapping[str, str], others: Mapping[str, str], quoted: bool) -> list[str]:
    """The tasks that nearly equal one of `others` or, if `quoted`, appear in one word for word."""
    candidates = [(name, normalise(text), set(terms(text))) for name, text in others.items()]
    pairs = []
    for task, prompt in tasks.items():
        text, words = normalise(prompt), set(terms(prompt))
        for name, other, other_words in candidates:
            shared = len(words & other_words)
            alike = shared > _NEARLY_THE_SAME * (len(words) + len(other_words) - shared)
            if alike or (quoted and len(text) >= _SHORTEST_QUOTE and text in other):
                pairs.append(f"{task} and {name}")
                break
    return pairs
