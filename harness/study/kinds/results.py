"""The kind of study whose results exist already, so that published data gets the same verdicts."""

import functools
import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import field
from msgspec.structs import replace

from memtoll.analyzer.results.read import read_results, result_files
from memtoll.harness.study.kinds.tasklists import Tasks, with_attributes
from memtoll.harness.study.kinds.templates import filled_template
from memtoll.harness.study.plan import placeholders
from memtoll.harness.study.plan.fingerprints import digest, path_digest
from memtoll.harness.study.plan.kind import ImportingKind, KindIdentity, TemplateOptions
from memtoll.harness.study.plan.lock_file import lock_path, read_lock
from memtoll.harness.study.plan.schema import Name, Plan, PlanTable, Split, TomlValue, as_texts
from memtoll.harness.study.plan.validate import attributes_named, check_level, levels_at
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError, Notice
from memtoll.proxy.store.records import Outcome

_READ_AS_LOCKED = (
    "The results are read as release 0.1.0 read them when this study was locked. Today's reading differs: "
    "see what `memtoll import` makes of the files."
)


class _Reading(NamedTuple):
    outcomes: dict[CellKey, tuple[Outcome, ...]]
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()


class CellFile(PlanTable, frozen=True, kw_only=True):
    at: dict[str, TomlValue] = field(default_factory=dict)
    file: Name


class ResultsArm(PlanTable, frozen=True, kw_only=True):
    results: Name | tuple[CellFile, ...] | None = None
    task_column: Name | None = None
    score_column: Name | None = None
    trial_column: Name | None = None


class ResultsPlan(Plan, frozen=True, kw_only=True):
    arms: dict[Name, ResultsArm]
    results: Name | None = None
    """This and the columns are for the arms that give none of their own."""
    task_column: Name | None = None
    score_column: Name | None = None
    trial_column: Name | None = None
    attributes: Name | None = None


class ResultsKind(ImportingKind[ResultsPlan]):
    shape = ResultsPlan

    def __init__(self, plan: ResultsPlan, file: Path) -> None:
        super().__init__(plan, file)
        owners: dict[Path, CellKey] = {}
        for cell in self.cells():
            for path in (path for written, _ in self._sources(cell) for path in self._files(written)):
                if (owner := owners.setdefault(path.resolve(), cell)) != cell:
                    raise InputError(
                        f"{file}: {path} would be the results of both {owner.label} and {cell.label}. "
                        "Put {arm} and each factor's placeholder in `results`, or give each cell its file."
                    )

    @classmethod
    def template(cls, template: str, options: TemplateOptions) -> dict[str, str]:
        return filled_template(template, name=options.name)

    def _sources(self, cell: CellKey) -> Iterator[tuple[str, int | None]]:
        """Each path or glob as written, with its trial. None for a cell that the arm's list leaves out."""
        where = f"{self.file}, at arms.{cell.arm}"
        given = self.plan.arms[cell.arm].results or self.plan.results
        if not given:
            raise InputError(f"{where}: it needs the key `results`, there or at the top level.")
        for entry in [CellFile(file=given)] if isinstance(given, str) else given:
            check_level(where, self.plan, entry.at)
            if cell.factors in levels_at(self.plan, entry.at):
                values = {"arm": cell.arm, **as_texts(cell.factors)}
                placeholders.require_known([entry.file], [*values, "trial"], where)
                by_trial = "trial" in placeholders.names_in([entry.file])
                for trial in range(1, self.plan.trials + 1) if by_trial else [None]:
                    yield placeholders.fill(entry.file, {**values, "trial": str(trial)}), trial

    def _files(self, written: str) -> list[Path]:
        return result_files(pattern_under(self.file.parent, written))

    def _columns(self, arm: str) -> list[str | None]:
        names = ("task_column", "score_column", "trial_column")
        return [getattr(self.plan.arms[arm], name) or getattr(self.plan, name) for name in names]

    @functools.cached_property
    def _read(self) -> _Reading:
        """A lock that release 0.1.0 made holds the tasks as that release read them."""
        current = self._read_cells(first=False)
        lock = read_lock(lock_path(self.file))
        locked = lock.revisions[-1].snapshot.tasks.get("test") if lock else None
        if locked is None or self._as_locked(current.outcomes) == locked:
            return current
        first = self._read_cells(first=True).outcomes
        return _Reading(first, cautions=[_READ_AS_LOCKED]) if self._as_locked(first) == locked else current

    def _as_locked(self, outcomes: Mapping[CellKey, Sequence[Outcome]]) -> Tasks:
        named = attributes_named(self.plan)
        return {
            task: {k: v for k, v in it.items() if k in named} for task, it in self._tasks(outcomes).items()
        }

    def _read_cells(self, *, first: bool) -> _Reading:
        outcomes: dict[CellKey, tuple[Outcome, ...]] = {}
        notes: list[str] = []
        for cell in self.cells():
            found: dict[tuple[str, int], Outcome] = {}
            for written, trial in self._sources(cell):
                results = read_results(self._files(written), *self._columns(cell.arm))
                notes += results.notes
                for outcome in results.first_reading() if first else results.outcomes:
                    number = trial or outcome.trial or 1
                    if (outcome.task, number) in found:
                        raise InputError(
                            f"{written} gives {cell.label} a second outcome for trial {number} of the task "
                            f"{outcome.task!r}. Put {{trial}} in `results`, or give the files a trial column."
                        )
                    found[outcome.task, number] = replace(outcome, trial=number)
            outcomes[cell] = tuple(found.values())
        return _Reading(outcomes, notes)

    def outcomes(self, cell: CellKey) -> tuple[Outcome, ...]:
        return self._read.outcomes[cell]

    def arms(self) -> Sequence[str]:
        return list(self.plan.arms)

    def tasks(self, split: Split) -> Tasks:
        return self._tasks(self._read.outcomes if split == "test" else {})

    def _tasks(self, outcomes: Mapping[CellKey, Sequence[Outcome]]) -> Tasks:
        tasks: Tasks = {}
        for each in outcomes.values():
            for outcome in each:
                tasks[outcome.task] = outcome.attributes | tasks.get(outcome.task, {})
        return with_attributes(tasks, self.path(self.plan.attributes) if self.plan.attributes else None)

    def _digests(self, cell: CellKey) -> dict[str, str]:
        hashes = {written: list(map(path_digest, self._files(written))) for written, _ in self._sources(cell)}
        return {written: each[0] if len(each) == 1 else digest(each) for written, each in hashes.items()}

    def inputs(self) -> Mapping[str, str]:
        found = {written: value for cell in self.cells() for written, value in self._digests(cell).items()}
        if self.plan.attributes:
            found[self.plan.attributes] = path_digest(self.path(self.plan.attributes))
        return found

    def identity(self, cell: CellKey, split: Split) -> KindIdentity:
        return [list(self._digests(cell).values()), self._columns(cell.arm)]

    def cautions(self) -> Iterable[str]:
        return self._read.cautions

    def notices(self) -> Iterable[Notice]:
        return dict.fromkeys(map(Notice, self._read.notes))


def pattern_under(folder: Path, written: str) -> Path:
    """A path or glob from the file. Wildcards in the folder's own name are not the user's."""
    plain = folder / Path(written).expanduser()
    if plain.exists() or glob.escape(written) == written:
        return plain
    return Path(glob.escape(str(folder))) / Path(written).expanduser()


KIND = ResultsKind
