"""Reading a study's file, and writing a new one."""

import hashlib
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from memtoll.harness.study.plan.aliases import Aliases, rules_digest
from memtoll.harness.study.plan.fingerprints import checkout_of, digest, stated
from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.kind import (
    KINDS,
    TEMPLATES,
    UNSET,
    ArmSetup,
    ImportingKind,
    Kind,
    Notify,
    RunningKind,
    TemplateOptions,
    kind_named,
)
from memtoll.harness.study.plan.lock_file import lock_path, read_lock
from memtoll.harness.study.plan.privacy import Redactor
from memtoll.harness.study.plan.schema import Plan, Split
from memtoll.harness.study.plan.snapshot import PlannedCell, Snapshot
from memtoll.harness.study.plan.stopping import plan_stopping
from memtoll.harness.study.plan.validate import attributes_named, check_references
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import convert, did_you_mean, read_settings
from memtoll.proxy.common.urls import parse_base_url
from memtoll.proxy.store import Store

FILE_NAME = "study.toml"
_LIMITS = ("max_spend", "parallel", "timeout")


@dataclass(frozen=True)
class Study:
    file: Path
    text: str
    kind: Kind[Any]
    prices: Prices
    snapshot: Snapshot

    @property
    def plan(self) -> Plan:
        plan: Plan = self.kind.plan
        return plan

    @property
    def runner(self) -> RunningKind[Any]:
        """The kind, for code that runs tasks."""
        if not isinstance(self.kind, RunningKind):
            raise InputError("The results exist already. `memtoll study run` gives the verdict.")
        return self.kind

    @property
    def output(self) -> Path:
        """The folder for reports, built memories and what commands write."""
        return _output_of(self.file)

    @property
    def memories(self) -> Path:
        return self.output / "memories"

    @property
    def lock_file(self) -> Path:
        return lock_path(self.file)

    def tasks(self, split: Split) -> tuple[str, ...]:
        if split not in self.snapshot.tasks:
            raise InputError(
                f"{self.file} has no {split} tasks. Add some, or use another split.", settings=("split",)
            )
        return tuple(self.snapshot.tasks[split])


def _output_of(file: Path) -> Path:
    return file.with_name(f"{file.stem}-output")


def load_study(file: Path, store: Store | None = None, notify: Notify = lambda notice: None) -> Study:
    """The study in `file`, or in that folder, checked and hashed. Runs in `store` keep their hashes."""
    file = (file / FILE_NAME if file.is_dir() else file).absolute()
    if not file.exists():
        raise InputError(
            f"There is no {file}. Name the study's file, or write one with `memtoll study init`."
        )
    text = read_settings(file)
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}. Mend that line.") from error
    name = str(settings.get("kind", "commands"))
    if name not in KINDS:
        raise InputError(
            f"{file}: there is no kind {name!r}.{did_you_mean(name, KINDS)} The kinds are {', '.join(KINDS)}."
        )
    kind_class = kind_named(name)
    plan = convert(settings, kind_class.shape, str(file))
    if unset := list(_unset(settings, "")):
        raise InputError(f"{file} still says {UNSET} for {', '.join(unset)}. Put your own values there.")
    kind = kind_class(plan, file)
    try:
        check_references(plan, kind.arms(), kind.tasks("test"), complete=isinstance(kind, ImportingKind))
        prices = plan.own_prices()
        if plan.upstream and "://" in plan.upstream:
            parse_base_url(plan.upstream, "upstream")
    except InputError as error:
        raise InputError(f"{file}: {error}", settings=error.notice.settings) from error
    lock = read_lock(lock_path(file))
    aliases = Aliases(_output_of(file) / "hash-aliases.json", lock.revisions[-1].snapshot if lock else None)
    if isinstance(kind, RunningKind):
        runs = read_study_history(store, plan.name).runs if store else ()
        released = [run.start for run in runs if run.labels.hashing == "1"]
        aliases.pair(kind, digest(settings), released, notify)
        kind.code_hashes = {
            name: aliases.resolve("code", name, code.whole) for name, code in kind.user_code().items()
        }
    return Study(file, text, kind, prices, _snapshot(kind, text, settings, aliases))


def _unset(value: Any, place: str) -> Iterator[str]:
    if value == UNSET:
        yield place
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _unset(item, f"{place}.{key}" if place else key)


def _snapshot(kind: Kind[Any], text: str, settings: dict[str, Any], aliases: Aliases) -> Snapshot:
    plan: Plan = kind.plan
    redactor = Redactor(settings)
    own_files = (kind.file, lock_path(kind.file), _output_of(kind.file))
    names = kind.cells()
    runner = kind if isinstance(kind, RunningKind) else None
    setups = {arm: runner.setup(arm) if runner else ArmSetup() for arm in kind.arms()}
    code_folders = {cell: runner.checkouts(cell) if runner else {} for cell in names}
    folders = {label: folder for each in code_folders.values() for label, folder in each.items()}
    found = {label: checkout_of(folder, own_files) for label, folder in folders.items()}
    checkouts = {label: checkout for label, checkout in found.items() if checkout}
    rules = {arm: aliases.resolve("rules", arm, rules_digest(setup)) for arm, setup in setups.items()}
    named = attributes_named(plan)
    tasks = {
        split: {task: {k: v for k, v in values.items() if k in named} for task, values in given.items()}
        for split in get_args(Split)
        if (given := kind.tasks(split))
    }

    def identity(cell: CellKey, split: Split) -> str:
        whole = setups[cell.arm].indivisible
        code = [checkouts[label].content for label in code_folders[cell] if label in checkouts]
        common = [plan.kind, cell.arm, cell.factors, split, plan.model, plan.upstream, plan.couple]
        own = [kind.identity(cell, split), rules[cell.arm], code, list(tasks[split]) if whole else None]
        if repeats := setups[cell.arm].repeats:  # not how many, so that more can be added
            own.append([repeats, plan.seed if plan.orders else None, bool(plan.builds)])
        return digest([*common, *own])

    cells = tuple(
        PlannedCell(
            arm=cell.arm,
            factors=cell.factors,
            identities={split: identity(cell, split) for split in tasks},
            carries_over=setups[cell.arm].carries_over,
            carries_within=setups[cell.arm].carries_within,
        )
        for cell in names
    )
    inputs = dict(kind.inputs())
    scorers = {split: digest(runner.scorer(split) if runner else None) for split in tasks}
    design = {key: value for key, value in stated(plan).items() if key not in _LIMITS}
    stopping, blocks = plan_stopping(kind)
    return Snapshot(
        design=digest([design, inputs, [cell.identities for cell in cells], tasks, scorers]),
        file=hashlib.sha256(text.encode()).hexdigest(),
        settings=redactor.settings(),
        settings_digest=digest(settings),
        inputs=_relabelled(inputs, lambda label: redactor.input_label(label, kind.path(label))),
        rules=rules,
        checkouts=_relabelled(checkouts, redactor.data),
        cells=cells,
        tasks=tasks,
        scorers=scorers,
        imported=runner is None,
        aliases=aliases.pairs,
        stopping=stopping,
        blocks=blocks,
        cautions=tuple(map(redactor.text, kind.cautions())),
    )


def _relabelled(labelled: dict[str, Any], redact: Callable[[str], str]) -> dict[str, Any]:
    """Labels without local paths. Those that then read alike are numbered."""
    result: dict[str, Any] = {}
    for label, value in labelled.items():
        shown = redact(label)
        result[f"{shown} ({len(result) + 1})" if shown in result else shown] = value
    return result


def init_study(folder: Path, template: str, options: TemplateOptions) -> list[Path]:
    """Write a template's files into `folder`: all of them, or none if any is there already."""
    if template not in TEMPLATES:
        raise InputError(
            f"There is no template {template!r}.{did_you_mean(template, TEMPLATES)} "
            f"The templates are {', '.join(TEMPLATES)}."
        )
    kind, taken = TEMPLATES[template]
    for other, (_, names) in TEMPLATES.items():
        if given := sorted(name for name in names - taken if getattr(options, name) is not None):
            raise InputError(
                f"The template {template} takes no {given[0]}. Did you mean the template {other}?",
                settings=("template", given[0]),
            )
    texts = kind_named(kind).template(template, options)
    files = {folder / name: text for name, text in texts.items()}
    for path in files:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already, so nothing was written. Name another folder.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
    return list(files)
