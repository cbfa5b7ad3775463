from tests.support.audits import add, checker, task_calls


def fill(store):
    for study in ("one", "two"):
        add(store, "shared", task_calls(), run=f"shared-{study}", labels={"study": study})
        add(store, f"only-{study}", task_calls(), labels={"study": study})
    for arm, earlier_tasks in (("tuned", ["dev1"]), ("piloted", ["t1"]), ("replanned", ["t1"])):
        labels = {"study": "one", "identity": "earlier", "stage": "pilot" if arm == "piloted" else "run"}
        add(store, arm, task_calls(), dict.fromkeys(earlier_tasks, 1), f"{arm}-1", trial=1, labels=labels)
        add(store, arm, task_calls(), trial=1, labels=labels | {"identity": "later"})


check = checker("studies-mixed", fill)


def test_a_cell_that_two_studies_ran_is_serious(check):
    verdict = check("only-one", "shared")
    assert verdict.severities == ["serious"]
    assert "shared: run by one and two" in verdict.text


def test_studies_with_cells_of_their_own_pass(check):
    assert check("only-one", "only-two").passed


def test_a_studys_earlier_episodes_are_a_warning_unless_they_are_a_replaced_pilots(check):
    for arm in ("tuned", "replanned"):
        assert check("only-one", arm).severities == ["warning"]
    assert check("only-one", "piloted").passed
