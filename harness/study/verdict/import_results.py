"""Putting a study's existing results on the tape."""

from msgspec.structs import replace

from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.kind import ImportingKind, Notify
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.lock import run_labels
from memtoll.proxy.common.cell import new_run_name
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import RunStart, Scoring
from memtoll.proxy.store.writer import Tape


def import_results(study: Study, store: Store, notify: Notify) -> int:
    """The number of outcomes that were new. For any other kind of study, this does nothing."""
    if not isinstance(kind := study.kind, ImportingKind):
        return 0
    labels, imported = run_labels(study, "test", "run"), 0
    tasks = kind.tasks("test")
    store.create()
    with store.lock("import"):
        history = read_study_history(store, study.plan.name)
        for cell in study.snapshot.cells:
            identity, outcomes = cell.identities["test"], kind.outcomes(cell.key)
            if not outcomes or history.scored(identity):
                continue
            # The audit looks at every attribute, also those that the plan's analysis does not name.
            outcomes = tuple(replace(it, attributes={**tasks[it.task], **it.attributes}) for it in outcomes)
            run, own = new_run_name(cell.arm, cell.factors), replace(labels, identity=identity).on_tape()
            with Tape(store, RunStart(run=run, arm=cell.arm, factors=cell.factors, labels=own)) as tape:
                tape.append(
                    Scoring(run=run, arm=cell.arm, factors=cell.factors, outcomes=outcomes, source="study")
                )
            imported += len(outcomes)
    for notice in kind.notices() if imported else ():
        notify(notice)
    return imported
