"""Checking an untrusted bundle.

Invariants:
- Its plain files are copied to a scratch folder, and everything else happens there.
- Nothing that it names is run, imported or opened, and no network or price list is consulted.
- Figures and verdicts are compared under any release, by the edition of the methods that made them. Words
  are compared only under the code that wrote them.
"""

import csv
import hashlib
import itertools
import json
import os
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import msgspec
from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.saved_rows import open_rows
from memtoll.analyzer.render import render
from memtoll.analyzer.report.options import METHODS
from memtoll.harness.study.bundle import differences, layout, page_check, tape_check
from memtoll.harness.study.bundle.checksums import check_sums, copy_plain_files
from memtoll.harness.study.bundle.receipt import deviations, receipt
from memtoll.harness.study.plan.fingerprints import file_digest
from memtoll.harness.study.plan.lock_file import Lock, Versioned, read_lock
from memtoll.harness.study.plan.privacy import REDACTED_HEADER
from memtoll.harness.study.plan.snapshot import Snapshot
from memtoll.harness.study.verdict.analysis import Analysed, analyse
from memtoll.harness.study.verdict.publish import JSON, MARKDOWN, VERDICT
from memtoll.proxy.accounting.tokens import counter_name
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.files import json_text
from memtoll.proxy.store import Store

_MOST_PER_FILE = 8
# What bad data can raise in the code that reads it.
_READ_ERRORS = (MemtollError, duckdb.Error, msgspec.MsgspecError, csv.Error, OSError, RecursionError)
_BAD_VALUE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


@dataclass
class Verification:
    problems: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    """What could not be recomputed here, and why."""
    analysed: Analysed | None = None
    against_tape: bool = False
    today: Analysed | None = None
    """The same rows under today's methods, if those give another figure or verdict than the bundle's."""


def verify_bundle(folder: Path) -> Verification:
    if not folder.is_dir():
        raise InputError(
            f"There is no folder {folder}. Name the one that `memtoll study bundle` wrote, unpacked."
        )
    if not any(os.path.lexists(folder / name) for name in (layout.SUMS, layout.MANIFEST)):
        raise InputError(f"{folder} is not a bundle: it has no {layout.MANIFEST} and no {layout.SUMS}.")
    with tempfile.TemporaryDirectory(prefix="memtoll-verify-") as scratch:
        verifier = _Verifier(Path(scratch) / "bundle")
        verifier.result.problems += copy_plain_files(folder, verifier.folder)
        verifier.run()
        return verifier.result


class _Verifier:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.result = Verification()

    def _add(self, file: str, problems: Iterable[str]) -> None:
        found = list(itertools.islice(problems, _MOST_PER_FILE + 1))
        if len(found) > _MOST_PER_FILE:
            found[-1] = "more differs than is listed here"
        self.result.problems += [f"{file}: {problem}." for problem in found]

    @contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        try:
            yield
        except _READ_ERRORS + _BAD_VALUE_ERRORS as error:
            reason = str(error).replace(f"{self.folder}/", "").partition("\n")[0].rstrip(".")
            self._add(file, [f"it cannot be used ({reason})"])

    def _text(self, file: str) -> str:
        return (self.folder / file).read_bytes().decode()

    def run(self) -> None:
        problems = self.result.problems
        problems += check_sums(self.folder)
        if missing := [name for name in layout.REQUIRED if not (self.folder / name).is_file()]:
            problems += [f"{name} is missing." for name in missing if not any(name in it for it in problems)]
            return
        stated = manifest = snapshot = None
        with self._reading(layout.MANIFEST):
            stated = msgspec.json.decode(self._text(layout.MANIFEST), type=Versioned).format
        if stated is not None and stated > layout.FORMAT:
            raise InputError(
                f"The bundle has format {stated}, from a newer release of memtoll. Please upgrade."
            )
        with self._reading(layout.MANIFEST):
            manifest = stated and msgspec.json.decode(self._text(layout.MANIFEST), type=layout.Manifest)
            if not manifest:
                raise ValueError("it states no known format")
        with self._reading(layout.SNAPSHOT):
            snapshot = msgspec.json.decode(self._text(layout.SNAPSHOT), type=Snapshot)
        if manifest and manifest.methods > METHODS:
            raise InputError("The bundle uses methods from a newer release of memtoll. Please upgrade.")
        if manifest:
            self._check_names(manifest)
        if manifest and snapshot:
            self._recompute(manifest, snapshot, self._plan(snapshot))

    def _check_names(self, manifest: layout.Manifest) -> None:
        """A file that is no part of the format is checked by nothing, so a sum for it is not enough."""
        known = {*layout.REQUIRED, layout.SUMS, layout.LOCK, layout.ROWS}
        if manifest.bodies:
            known.add(layout.TAPE)
        extra = [path for path in self.folder.iterdir() if path.name not in known]
        extra += [path for path in self.folder.glob(f"{layout.ROWS}/*") if path.suffix != ".parquet"]
        segments = {segment.path for segment in Store(self.folder).segments()}
        extra += [path for path in self.folder.glob(f"{layout.TAPE}/*") if path not in segments]
        for name in sorted(path.relative_to(self.folder).as_posix() for path in extra):
            if not any(problem.startswith(name) for problem in self.result.problems):
                self.result.problems.append(f"{name} is an extra file, no part of a bundle.")

    def _plan(self, snapshot: Snapshot) -> Lock | None:
        with self._reading(layout.PLAN):
            text = self._text(layout.PLAN)
            self._add(
                layout.PLAN, differences.in_json(tomllib.loads(text), snapshot.settings, same_code=True)
            )
            if (
                not text.startswith(REDACTED_HEADER)
                and hashlib.sha256(text.encode()).hexdigest() != snapshot.file
            ):
                self._add(layout.PLAN, ["it is not the file that the plan was made from"])
        with self._reading(layout.LOCK):
            lock = read_lock(self.folder / layout.LOCK)
            if lock and lock.revisions[-1].snapshot != snapshot:
                self._add(layout.SNAPSHOT, [f"it is not the plan that {layout.LOCK} holds"])
            return lock
        return None

    def _recompute(self, manifest: layout.Manifest, snapshot: Snapshot, lock: Lock | None) -> None:
        same_code = manifest.code == layout.code_digest()
        with self._reading(layout.ROWS):
            plan = snapshot.plan()
            with open_rows(self.folder / layout.ROWS, prices=plan.own_prices()) as rows:
                if manifest.bodies:
                    self._check_tape(rows, manifest, same_code)
                self._check_json(layout.PRICES, layout.pinned_prices(rows, plan), same_code)
                self.result.analysed = analyse(rows, snapshot, lock, "test", manifest.methods)
                self._check_results(rows)
            if manifest.methods < METHODS:
                with open_rows(self.folder / layout.ROWS, prices=plan.own_prices()) as rows:
                    today = analyse(rows, snapshot, lock, "test")
                if any(differences.corrections(self.result.analysed.as_json(), today.as_json())):
                    self.result.today = today
        if analysed := self.result.analysed:
            self._check_json(VERDICT, analysed.verdict, same_code)
            self._check_json(JSON, analysed.as_json(), same_code)
            self._check_readable(analysed, snapshot, lock, manifest, same_code)

    def _check_tape(self, rows: DuckDBPyConnection, manifest: layout.Manifest, same_code: bool) -> None:
        against = f"{layout.ROWS}, against the tape"
        if not (self.folder / layout.TAPE).is_dir():
            self._add(layout.TAPE, ["it is missing. Only `memtoll study bundle --no-bodies` leaves it out"])
            return
        with self._reading(layout.TAPE):
            store = Store(self.folder.with_name("store"))
            store.create()
            (self.folder / layout.TAPE).replace(store.tape)
            with connect(store) as tape:
                self._add(against, tape_check.disagreements(rows, tape, tape_check.RECORDED))
                if same_code:
                    self._add(against, tape_check.disagreements(rows, tape, tape_check.PARSED))
                counts = tape_check.disagreements(rows, tape, tape_check.COUNTED)
                if same_code and manifest.token_counter == counter_name():
                    self._add(against, counts)
                elif next(counts, None):
                    why = (
                        f"its token counter was {manifest.token_counter}, and here it is {counter_name()}"
                        if manifest.token_counter != counter_name()
                        else "this release counts them otherwise"
                    )
                    self.result.limits.append(
                        "The parts of prompts, such as injected tokens, and any estimated usage were "
                        f"taken from the bundle's rows and not recomputed from its tape: {why}."
                    )
            self.result.against_tape = True

    def _check_json(self, file: str, found: object, same_code: bool) -> None:
        with self._reading(file):
            stated, expected = json.loads(self._text(file)), json.loads(json_text(found))
            self._add(file, differences.in_json(stated, expected, same_code=same_code))

    def _check_results(self, rows: DuckDBPyConnection) -> None:
        found = layout.result_rows(rows)
        with (
            self._reading(layout.RESULTS),
            (self.folder / layout.RESULTS).open(encoding="utf-8", newline="") as file,
        ):
            csv.field_size_limit(max(csv.field_size_limit(), (self.folder / layout.RESULTS).stat().st_size))
            header, *stated = filter(None, csv.reader(file))
            if tuple(header) != layout.RESULT_COLUMNS:
                raise ValueError(f"its columns should be {', '.join(layout.RESULT_COLUMNS)}")
            self._add(layout.RESULTS, differences.in_rows(stated, found, layout.RESULT_COLUMNS, 4))

    def _check_readable(
        self,
        analysed: Analysed,
        snapshot: Snapshot,
        lock: Lock | None,
        manifest: layout.Manifest,
        same_code: bool,
    ) -> None:
        rewritten = {
            layout.RECEIPT: receipt(analysed, snapshot, lock, manifest),
            layout.DEVIATIONS: deviations(analysed, snapshot),
            MARKDOWN: render(analysed.report, "markdown"),
        }
        for file in layout.READABLE:
            with self._reading(file):
                text = self._text(file)
                if file_digest(self.folder / file) != manifest.readable.get(file):
                    self._add(file, ["it was changed after the bundle was made"])
                if same_code and file in rewritten:
                    self._add(file, differences.in_text(text, rewritten[file]))
                elif same_code:
                    self._add(file, page_check.lacking_passages(text, analysed))
                elif file != layout.DEVIATIONS:
                    self._add(file, page_check.lacking_verdicts(text, analysed))
                if file == layout.RECEIPT:
                    self._add(file, page_check.lacking_figures(text, analysed))
        if not same_code:
            self.result.limits.append(
                f"Other code made this bundle (memtoll {manifest.versions.get('memtoll')}), so its wording "
                "and its audit's findings were not compared. Its pages were checked against their recorded "
                "hashes, for their verdicts, and for the receipt's figures."
            )
