from tests.support.audits import add, checker, task_calls


def fill(store):
    for study in ("one", "two"):
        add(store, "shared", task_calls(), run=f"shared-{study}", labels={"study": study})
        add(store, f"only-{study}", task_calls(), labels={"study": study})


check = checker("studies-mixed", fill)


def test_a_cell_that_two_studies_ran_is_serious(check):
    verdict = check("only-one", "shared")
    assert verdict.severities == ["serious"]
    assert "shared: run by one and two" in verdict.text


def test_studies_with_cells_of_their_own_pass(check):
    assert check("only-one", "only-two").passed
