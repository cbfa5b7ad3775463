"""A benchmark's file as a study's material: read an entry at a time, and narrowed to the plan's questions."""

import codecs
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ijson
import msgspec
import zstandard

from memtoll.harness.ownwork.benchmarks import locomo, longmemeval
from memtoll.harness.ownwork.benchmarks.entry import CATEGORY, BenchmarkEntry
from memtoll.harness.ownwork.inputs.columns import check_tag
from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.material import Material
from memtoll.harness.ownwork.inputs.tasks import ONLY_FIELD, Task
from memtoll.harness.ownwork.settings import Benchmark
from memtoll.harness.study.run.schedule import shuffled
from memtoll.proxy.common.errors import InputError


@dataclass(frozen=True)
class Format:
    title: str
    read_entry: Callable[[Any], BenchmarkEntry]
    instructions: str
    usually_left_out: tuple[str, ...] = ()
    """Categories."""


BENCHMARKS = {
    "locomo": Format(
        "LoCoMo",
        locomo.read_entry,
        "Answer a question about two people, from what they have said to each other.\n"
        'Each line of theirs has its date: give the date that words such as "yesterday" stand for.',
        usually_left_out=(str(locomo.UNANSWERABLE),),
    ),
    "longmemeval": Format(
        "LongMemEval",
        longmemeval.read_entry,
        "You are the user's assistant. Answer from your earlier chats with them.\n"
        "Each line of those has its date. Where two lines disagree, the later one holds.",
    ),
}


class _PackedHistories(Mapping[str | None, tuple[Record, ...]]):
    """Histories that stay compressed until one is asked for, since a file may hold gigabytes of them."""

    def __init__(self, packed: Mapping[str | None, bytes]) -> None:
        self._packed = packed

    @staticmethod
    def pack(history: tuple[Record, ...]) -> bytes:
        # The copy frees the compressor's buffer, which is as large as its input.
        return bytes(memoryview(zstandard.compress(msgspec.msgpack.encode(history))))

    def __getitem__(self, owner: str | None) -> tuple[Record, ...]:
        return msgspec.msgpack.decode(zstandard.decompress(self._packed[owner]), type=tuple[Record, ...])

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


def read_benchmark(settings: Benchmark, path: Path, seed: int) -> Material:
    packed: dict[str | None, bytes] = {}
    tasks: list[Task] = []
    places: dict[str, str] = {}
    lost: set[str] = set()
    for place, entry in _entries(path, BENCHMARKS[settings.name]):
        check_tag(entry.owner, "an id", place)
        if entry.owner in packed:
            raise InputError(f"{place}: an earlier entry also has the id {entry.owner!r}. Give each its own.")
        if not entry.history:
            raise InputError(f"{place}: {entry.owner} has no history. Remove the entry.")
        packed[entry.owner] = _PackedHistories.pack(entry.history)
        tasks += entry.tasks
        places |= {task.id: place for task in entry.tasks}
        lost.update(entry.lost_evidence)
    if not tasks:
        raise InputError(f"{path} holds no questions. Give the benchmark's file as published: a JSON list.")
    chosen = _sample(_counted(tasks, settings, path), settings.sample, seed)
    notes = [_protocol(settings, chosen, len(tasks))]
    if damaged := [task.id for task in chosen if task.id in lost]:
        notes.append(
            f"In {len(damaged)} of the questions, such as {damaged[0]}, some evidence names no turn of the "
            "history. Recall leaves that evidence out."
        )
    histories = _PackedHistories({task.owner: packed[task.owner] for task in chosen})
    return Material(histories, {"test": {task.id: task for task in chosen}, "dev": {}}, places, tuple(notes))


def _entries(path: Path, shape: Format) -> Iterator[tuple[str, BenchmarkEntry]]:
    """Each entry of the file's list, with its place."""
    try:
        with path.open("rb") as file:
            if file.peek().startswith(codecs.BOM_UTF8):
                file.read(len(codecs.BOM_UTF8))
            for number, raw in enumerate(ijson.items(file, "item", use_float=True), 1):
                place = f"{path}, entry {number}"
                try:
                    entry = shape.read_entry(raw)
                except (ValueError, OverflowError, msgspec.ValidationError) as error:
                    raise InputError(
                        f"{place} is not in the form of {shape.title}: {error}. "
                        "Check that this is that benchmark's file."
                    ) from error
                yield place, entry
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Paths in a study are relative to its file."
        ) from error
    except (ijson.JSONError, UnicodeError) as error:
        raise InputError(
            f"{path} is not one whole JSON list in UTF-8. If it is compressed, unpack it; "
            "if its download broke off, fetch it again."
        ) from error


def categories_of(tasks: Sequence[Task]) -> list[str]:
    return sorted({task.attributes[CATEGORY] for task in tasks})


def _is_unanswerable(task: Task) -> bool:
    return task.keys[ONLY_FIELD].expected is None


def _counted(tasks: Sequence[Task], settings: Benchmark, path: Path) -> list[Task]:
    known = categories_of(tasks)
    wanted = set(map(str, settings.categories or known))
    if unknown := wanted.difference(known):
        raise InputError(
            f"[benchmark] names the category {min(unknown)!r}, which {path} lacks. It has {', '.join(known)}."
        )
    counted = [task for task in tasks if task.attributes[CATEGORY] in wanted]
    if settings.abstention == "left-out":
        counted = [task for task in counted if not _is_unanswerable(task)]
    if not counted:
        raise InputError(f"[benchmark] leaves no question of {path}. Change `categories` or `abstention`.")
    return counted


def _sample(tasks: Sequence[Task], size: int | None, seed: int) -> list[Task]:
    """Each owner gets one task, and then more in proportion to its own. A larger sample holds a smaller."""
    order = shuffled((task.id for task in tasks), seed)
    owner_of = {task.id: task.owner for task in tasks}
    by_owner: dict[str | None, list[str]] = {}
    for name in order:
        by_owner.setdefault(owner_of[name], []).append(name)
    depth = {name: rank / len(own) for own in by_owner.values() for rank, name in enumerate(own)}
    chosen = set(sorted(order, key=depth.__getitem__)[:size])
    return [task for task in tasks if task.id in chosen]


def _protocol(settings: Benchmark, chosen: Sequence[Task], published: int) -> str:
    """The choices behind a figure, for the report to state beside it."""
    if settings.abstention == "left-out":
        abstention = "Those with no answer are left out"
    elif unanswerable := sum(map(_is_unanswerable, chosen)):
        abstention = f"In {unanswerable:,} of them, only abstaining is right"
    else:
        abstention = "Each has an answer, so abstaining is wrong"
    return (
        f"{BENCHMARKS[settings.name].title}: {len(chosen):,} of the file's {published:,} questions are asked "
        f"(categories: {', '.join(categories_of(chosen))}). {abstention}. The prompts are the study's own, "
        "so the figures are not those of the official protocol."
    )
