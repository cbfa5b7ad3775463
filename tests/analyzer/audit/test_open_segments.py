import shutil

from memtoll.analyzer.audit.open_segments import open_segments
from memtoll.analyzer.audit.subject import examine
from memtoll.analyzer.db.connect import connect
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import RunStart
from memtoll.proxy.store.writer import Tape
from tests.support.audits import add, scope_of, task_calls
from tests.support.tapes import chat_call


def test_an_interruption_is_a_warning_until_it_is_resumed_or_the_study_is_finished(store, tmp_path):
    def said(**scope):
        with connect(store) as db, examine(db, scope_of("none", **scope)) as subject:
            (finding,) = open_segments(subject, "incomplete")
        return finding.severity, "Resume" in finding.advice

    store.create()
    elsewhere = Store.at(tmp_path / "elsewhere")
    with Tape(elsewhere, RunStart(run="killed", arm="none")) as tape:
        tape.begin()
        tape.append(chat_call("killed", arm="none"))
        shutil.copy(elsewhere.segments()[0].path, store.tape)  # a copy has no writer

    add(store, "none", task_calls(), run="replayed", replay_of="killed")
    assert said() == ("warning", True)
    assert said(is_finished=True) == ("note", False)
    add(store, "none", task_calls(), run="resumed", replay_of="killed", resumes=True)
    assert said() == ("note", False)
