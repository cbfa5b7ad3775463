"""Making a bundle. Its reports are computed from its own rows, just as `verify` will compute them."""

import os
import platform
import shutil
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex

import tomli_w
from msgspec.structs import replace

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.saved_rows import open_rows, save_rows
from memtoll.analyzer.db.scope import narrow
from memtoll.analyzer.report.options import METHODS
from memtoll.harness.study.bundle import layout
from memtoll.harness.study.bundle.receipt import deviations, receipt
from memtoll.harness.study.bundle.tape_copy import RecordRedactor, copy_tape
from memtoll.harness.study.plan.fingerprints import file_digest
from memtoll.harness.study.plan.kind import Notify
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.lock import lock_in_force
from memtoll.harness.study.plan.lock_file import Lock
from memtoll.harness.study.plan.privacy import REDACTED_HEADER, Redactor
from memtoll.harness.study.plan.validate import attributes_named
from memtoll.harness.study.run.mutex import exclusively
from memtoll.harness.study.run.schedule import WHOLE
from memtoll.harness.study.verdict.analysis import Analysed, NoResults, analyse
from memtoll.harness.study.verdict.import_results import import_results
from memtoll.harness.study.verdict.publish import write_reports
from memtoll.proxy.accounting.tokens import counter_name
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.files import write_json, write_text
from memtoll.proxy.store import Store

_LIBRARIES = ("memtoll", "duckdb", "scipy", "genai-prices", "tiktoken")


def write_bundle(
    study: Study, store: Store, target: Path, notify: Notify, *, bodies: bool = True
) -> Analysed:
    """`target` gets the whole bundle or nothing."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists and is not an empty folder. Name a new one.", settings=("output",))
    lock = lock_in_force(study)
    import_results(study, store, notify)
    if not store.segments():
        raise NoResults(study.plan.name, "test")
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{token_hex(12)}")
    draft.mkdir(parents=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".scratch-", dir=store.root) as scratch:
            analysed = _fill(draft, study, lock, store, Store(Path(scratch)), bodies)
        target.mkdir(exist_ok=True)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == layout.SUMS):
            shutil.move(path, target / path.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return analysed


def _fill(folder: Path, study: Study, lock: Lock | None, store: Store, copy: Store, bodies: bool) -> Analysed:
    snapshot = lock.revisions[-1].snapshot if lock else study.snapshot
    settings = tomllib.loads(study.text)
    redactor = Redactor(settings, os.environ)
    with exclusively(store, study.plan.name, WHOLE):
        copy_tape(
            store,
            copy,
            study.plan.name,
            RecordRedactor(redactor, attributes_named(study.plan), bodies=bodies),
        )
    if not copy.segments():
        raise NoResults(study.plan.name, "test")
    with connect(copy, prices=study.prices) as whole:
        save_rows(whole, folder / layout.ROWS, whole_params=bodies)
        with open_rows(folder / layout.ROWS, prices=study.prices) as rows:
            write_json(folder / layout.PRICES, layout.pinned_prices(rows, study.plan))
            analysed = analyse(rows, snapshot, lock, "test")
            write_text(folder / layout.RESULTS, layout.results_csv(rows))
            narrow(whole, analysed.runs, None, snapshot.tasks["test"])
            write_reports(folder, analysed, whole if bodies else None)
    if bodies:
        shutil.move(copy.tape, folder / layout.TAPE)
        (folder / layout.TAPE).chmod((folder / layout.ROWS).stat().st_mode)

    harmless = snapshot.settings == settings and redactor.text(study.text) == study.text
    write_text(
        folder / layout.PLAN, study.text if harmless else REDACTED_HEADER + tomli_w.dumps(snapshot.settings)
    )
    write_json(folder / layout.SNAPSHOT, snapshot)
    if lock:
        shutil.copyfile(study.lock_file, folder / layout.LOCK)
    manifest = layout.Manifest(
        format=layout.FORMAT,
        versions={**{name: version(name) for name in _LIBRARIES}, "Python": platform.python_version()},
        code=layout.code_digest(),
        token_counter=counter_name(),
        bodies=bodies,
        readable={},
        methods=METHODS,
    )
    write_text(folder / layout.RECEIPT, receipt(analysed, snapshot, lock, manifest))
    write_text(folder / layout.DEVIATIONS, deviations(analysed, snapshot))
    readable = {name: file_digest(folder / name) for name in layout.READABLE}
    write_json(folder / layout.MANIFEST, replace(manifest, readable=readable))
    files = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    write_text(folder / layout.SUMS, "".join(f"{file_digest(folder / name)}  {name}\n" for name in files))
    return analysed
