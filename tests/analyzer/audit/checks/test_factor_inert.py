from tests.support.audits import MARKERS, add, checker, task_calls


def both(arm):
    return f"{arm} budget=16k", f"{arm} budget=128k"


def fill(store):
    def pair(arm, small, large, **start):
        for label, calls in zip(both(arm), (small, large), strict=True):
            add(store, label, calls, **start)

    small, large = {"usage": (6000, 1)}, {"usage": (40000, 1)}
    pair("none", task_calls(**small), task_calls(**small), rules=MARKERS)
    pair("sampled", task_calls("a", **small), task_calls("b", **small))
    pair("ignored", task_calls("a", **large), task_calls("b", **large), rules=MARKERS)
    pair("cut", task_calls(tasks=["t1"], prompt="[CUT]") + task_calls()[1:], task_calls(), rules=MARKERS)
    pair("unmarked", task_calls("a", usage=(15900, 1)), task_calls("b", usage=(20000, 1)), rules=MARKERS)
    pair("characters", task_calls("a", usage=(4000, 1)), task_calls("b", usage=(12000, 1)))
    pair("flat-usage", task_calls(), task_calls(" and its history" * 20))
    pair("thinking", task_calls(body={"max_tokens": 16}), task_calls(body={"max_tokens": 128}))
    for value in ("1", "5"):
        add(store, f"plain k={value}", task_calls())
        add(store, f"deaf k={value}", task_calls(" with memory"))
        add(store, f"recall k={value}", task_calls(f" with {value} records"))


check = checker("factor-inert", fill)


def test_a_budget_that_cut_nothing_is_reported_with_the_largest_prompt_and_the_share_truncated(check):
    [finding] = check(*both("none")).findings
    assert finding.severity == "serious"
    assert "budget cut no prompt for none between 16k and 128k" in finding.message
    assert finding.evidence == (
        "none budget=16k: largest prompt 6,000 tokens, 0 of 4 truncated (0%); "
        "the same requests as at budget=128k",
    )


def test_with_no_rules_and_a_sampling_model_the_size_of_the_prompts_tells(check):
    assert "largest prompt 6,000 tokens, share truncated unknown" in check(*both("sampled")).text


def test_a_budget_that_the_runner_ignores_is_inert(check):
    assert "largest prompt 40,000 tokens, 0 of 4 truncated" in check(*both("ignored")).text


def test_a_factor_that_moves_some_arms_is_a_warning_for_the_rest(check):
    [finding] = check(*both("none"), *both("sampled"), *both("cut")).findings
    assert finding.severity == "warning"
    assert "for none and sampled between" in finding.message
    assert finding.evidence[-1] == "cut budget=16k: largest prompt 100 tokens, 1 of 4 truncated (25%)"


def test_a_factor_is_live_when_either_side_of_a_comparison_responds(check):
    assert check(*both("none"), *both("cut")).passed
    assert check(*both("cut"), *both("none")).passed
    assert check("plain k=1", "plain k=5", "recall k=1", "recall k=5").passed


def test_a_budget_that_acts_without_a_marker_is_live(check):
    for arm in ("unmarked", "characters", "flat-usage", "thinking"):
        assert check(*both(arm)).passed, arm


def test_any_factor_is_inert_when_the_requests_are_the_same(check):
    verdict = check("plain k=1", "plain k=5", "deaf k=1", "deaf k=5")
    assert verdict.severities == ["serious"]
    assert "k changed no request for plain and deaf between 1 and 5" in verdict.text


def test_it_cannot_run_on_one_value(check):
    assert check("none budget=16k").not_run == ["no arm has task calls recorded at two values of a factor"]
