from tests.support.audits import add, checker, failure, task_calls


def answered(model="m-01", fingerprint="fp1", **fields):
    return task_calls(answer={"model": model, "system_fingerprint": fingerprint}, **fields)


def fill(store):
    add(store, "none", answered())
    add(store, "newer", answered("m-02", "fp2"))
    add(store, "redeployed", answered(fingerprint="fp2"))
    add(store, "midway", answered()[:3] + answered("m-02")[3:])
    memory = answered("m-02", "fp2", purpose="reflection")
    add(store, "steady", answered() + answered(fingerprint=None) + task_calls(**failure()) + memory)
    add(store, "asked-for-another", task_calls(model="big"))
    for factor in ("budget", "gateway"):
        add(store, f"a {factor}=1000", answered())
        add(store, f"a {factor}=2000", answered("m-02"))
    add(store, "imported")
    for arm, host in (("here", "North"), ("here-too", "North"), ("there", "South")):
        add(store, arm, task_calls(answer={"provider": host}))


check = checker("model-drift", fill)


def test_another_reported_model_is_serious(check):
    [finding] = check("none", "newer").findings
    assert finding.severity == "serious"
    assert finding.evidence == (
        "m was answered by m-01 in 4 calls of none",
        "m was answered by m-02 in 4 calls of newer",
    )


def test_another_fingerprint_is_a_warning(check):
    verdict = check("none", "redeployed")
    assert verdict.severities == ["warning"]
    assert "m-01 had the fingerprint fp2 in 4 calls of redeployed" in verdict.text


def test_a_change_within_a_cell_or_between_budgets_is_drift(check):
    assert "m-02 in 1 call of midway" in check("midway").text
    assert check("a budget=1000", "a budget=2000").severities == ["serious"]


def test_errors_missing_fingerprints_memorys_model_and_a_chosen_model_are_no_drift(check):
    assert check("none", "steady", "asked-for-another").passed
    assert check("a gateway=1000", "a gateway=2000").passed


def test_it_cannot_run_without_calls(check):
    assert check("imported").not_run == ["no calls were recorded"]


def test_a_router_that_serves_the_arms_from_different_hosts_is_serious(check):
    verdict = check("here", "there")
    assert verdict.severities == ["serious"] and "there: South in 4 of 4 calls" in verdict.text
    assert check("here", "here-too").passed
