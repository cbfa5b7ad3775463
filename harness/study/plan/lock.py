"""Locking a plan before its results, and recording every later change with its reason."""

import time

import msgspec

from memtoll.harness.study.plan.history import Labels, Stage, read_study_history
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.lock_file import FORMAT, Lock, Revision, read_lock
from memtoll.harness.study.plan.privacy import Redactor
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.plan.snapshot import changes
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.files import write_json
from memtoll.proxy.store import Store


def lock_in_force(study: Study) -> Lock | None:
    """The study's lock, which the study must still match. None: the study is exploratory."""
    lock = read_lock(study.lock_file)
    if lock and (found := changes(lock.revisions[-1].snapshot, study.snapshot)):
        raise InputError(
            f"{study.file} has changed since it was locked:\n"
            + "".join(f"  {change}\n" for change in found)
            + 'Undo that, or record it as a deviation with `memtoll study lock --reason "why"`.'
        )
    return lock


def run_labels(study: Study, split: Split, stage: Stage, shard: str = "1/1") -> Labels:
    """The labels that all runs started now share. The study must match its lock."""
    lock, rule = lock_in_force(study), study.snapshot.rule_for(split)
    return Labels(
        study=study.plan.name,
        plan=study.snapshot.design,
        lock=lock.revisions[-1].id if lock else "",
        split=split,
        shard=shard,
        stage=stage,
        identity="",
        scorer=study.snapshot.scorers[split],
        hashing="2",
        stopping=msgspec.json.encode(rule).decode() if rule else "",
    )


def lock_study(study: Study, store: Store, reason: str | None = None) -> Revision | None:
    """Freeze the plan, or record a change to a frozen one. None: it was locked as it stands."""
    reason = (reason or "").strip()
    lock = read_lock(study.lock_file) if reason else lock_in_force(study)
    earlier = lock.revisions if lock else ()
    found = changes(earlier[-1].snapshot, study.snapshot) if earlier else ()
    if earlier and not found and reason in ("", earlier[-1].reason):
        return None
    names = {study.plan.name, *(revision.snapshot.settings["name"] for revision in earlier)}
    if len(names) > 1:
        raise InputError(
            "A locked study keeps its name, by which its runs and its spend are found. "
            "Restore the name, or start a new study in another folder."
        )
    if not study.snapshot.imported:
        study.runner.check_code()
    revision = Revision(
        at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        reason=Redactor({}).text(reason) or None,
        changes=found,
        episodes_before=read_study_history(store, study.plan.name).test_episodes(),
        snapshot=study.snapshot,
    )
    write_json(study.lock_file, Lock(FORMAT, (*earlier, revision)))
    return revision
