from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.proxy.store.records import Outcome
from tests.support.reports import analyzer


def test_one_arms_owners_serve_for_the_same_tasks_in_another(store, tmp_path):
    (tmp_path / "mem.csv").write_text("task,success,user\nq1,1,ana\nq2,0,007\nq3,1,\n")
    (tmp_path / "none.csv").write_text("task,success\nq1,0\nq2,0\nq3,1\n")
    analyzer(store, "import", tmp_path / "mem.csv", "--arm", "mem", "--owner-column", "user")
    analyzer(store, "import", tmp_path / "none.csv", "--arm", "none")
    with connect(store) as db:
        owners = db.sql("SELECT list(owner ORDER BY task) FROM episodes GROUP BY arm").fetchall()
    assert owners == [(["ana", "007", None],)] * 2


def test_a_column_named_owner_is_found_and_is_no_new_trial_of_an_import_that_lacked_owners(store, tmp_path):
    import_outcomes(store, [Outcome(task="q1", score=1.0, attributes={"owner": "ana"})], arm="old")
    (tmp_path / "r.csv").write_text("task,success,owner\nq1,1,ana\n")
    assert "Nothing changed" in analyzer(store, "import", tmp_path / "r.csv", "--arm", "old").output
    assert "owner = owner" in analyzer(store, "import", tmp_path / "r.csv", "--arm", "new").output
