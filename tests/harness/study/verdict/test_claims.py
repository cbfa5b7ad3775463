import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.plan.schema import Claim, Plan
from memtoll.harness.study.plan.snapshot import PlannedCell
from memtoll.harness.study.verdict.analysis import analyse
from memtoll.harness.study.verdict.claims import StudyResults, judge
from memtoll.harness.study.verdict.import_results import import_results
from memtoll.harness.study.verdict.model import overall
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Outcome, TokenColumns
from tests.support.reports import report_json
from tests.support.studies import Folder, answer, study_cli
from tests.support.tapes import score
from tests.support.upstream import Upstream

# Of 50 tasks, the baseline passes 0 to 19. Each cell's rescued and harmed tasks, and its tokens for a task:
CELLS = {
    ("none", "16k"): ((), (), 100),
    ("none", "128k"): ((), (), 100),
    ("good", "16k"): (range(20, 29), (), 150),
    ("good", "128k"): ((), (), 150),
    ("slight", "16k"): (range(20, 25), (), 100),
    ("slight", "128k"): (range(20, 23), (), None),
    ("bad", "16k"): ((), range(6), 100),
    ("bad", "128k"): ((), range(9), 100),
    ("mixed", "16k"): (range(20, 28), range(8), 100),
    ("mixed", "128k"): (range(20, 22), range(2), 100),
}
PLAN = Plan(name="s", baseline="none", factors={"budget": ("128k", "16k")})
SMALL, LARGE = {"at": {"budget": "16k"}}, {"at": {"budget": "128k"}}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("claims"))
    for (arm, budget), (rescued, harmed, tokens) in CELLS.items():
        outcomes = [
            Outcome(
                task=f"t{n}",
                score=float(n in rescued or (n < 20 and n not in harmed)),
                attributes={
                    "tier": "easy" if n % 40 < 20 else "hard",
                    "group": "trap" if 10 <= n < 16 else "-",
                },
                tokens=tokens and TokenColumns(task_input=tokens + n, task_output=0),
            )
            for n in range(50)
        ]
        score(store, f"{arm}-{budget}", arm, outcomes, factors={"budget": budget})
    with connect(store, prices=Prices.from_options("1,1", None)) as db:
        return build_report(db, ReportOptions(baseline="none", by=("tier", "group")))


def judged(report, claim, unfinished=(), carrying=(), findings=(), **edition):
    cells = [
        PlannedCell(arm=arm, factors={"budget": budget}, identities={}, carries_over=arm in carrying)
        for arm, budget in CELLS
    ]
    report = replace(report, findings=findings)
    waiting = [cell.key for cell in cells if cell.label in unfinished]
    return judge(msgspec.convert(claim, Claim), StudyResults(PLAN, cells, report, waiting, **edition))


def gain(arm, at_least=0.0, at=SMALL):
    return {"kind": "gain", "arm": arm, "at_least": at_least, **at}


def shrinks(arm, **ends):
    return {"kind": "gain-shrinks", "arm": arm, "factor": "budget", **ends}


def below(at, *arms):
    return {"kind": "some-arm-below", "arms": arms, **at}


def pattern(arm, at):
    return {"kind": "hurts-and-helps", "arm": arm, "by": "tier", "hurts": "easy", "helps": "hard", **at}


def harm(arm, rate, **group):
    return {"kind": "harm-under", "arm": arm, "rate": rate, **group, **SMALL}


def cost(arm, ratio, margin, at=SMALL):
    return {"kind": "cost-within", "arm": arm, "ratio": ratio, "margin": margin, **at}


@pytest.mark.parametrize(
    ("claim", "status"),
    [
        (gain("good"), "SUPPORTED"),
        (gain("good", 0.09), "SUPPORTED"),  # 9 to 0 of 50: the lower bound is 0.0958
        (gain("good", 0.10), "DIRECTION_ONLY"),
        (gain("good", 0.18), "DIRECTION_ONLY"),
        (gain("good", 0.19), "NOT_SUPPORTED"),
        (gain("good", at={}), "NOT_SUPPORTED"),  # it must hold at every budget
        (gain("slight"), "DIRECTION_ONLY"),
        (gain("slight", 0.001), "DIRECTION_ONLY"),  # 5 to 0: the interval excludes 0, but the test does not
        (shrinks("good"), "SUPPORTED"),
        (shrinks("slight"), "DIRECTION_ONLY"),
        (shrinks("mixed"), "NOT_SUPPORTED"),
        (shrinks("good", **{"from": "128k", "to": "16k"}), "NOT_SUPPORTED"),
        (below(SMALL, "bad"), "DIRECTION_ONLY"),  # 0 to 6: p = 0.031, before Holm's correction
        (below(SMALL), "DIRECTION_ONLY"),
        (below(LARGE), "SUPPORTED"),
        (below(SMALL, "good", "mixed"), "NOT_SUPPORTED"),
        (pattern("mixed", SMALL), "SUPPORTED"),
        (pattern("mixed", LARGE), "DIRECTION_ONLY"),
        (pattern("good", SMALL), "NOT_SUPPORTED"),
        (harm("good", 0.10), "SUPPORTED"),
        (harm("good", 0.10, group="trap"), "DIRECTION_ONLY"),  # 0 of 6 is no proof of safety
        (harm("bad", 0.10), "NOT_SUPPORTED"),
        (harm("good", 0.10, group="absent"), "NOT_RUN"),
        (cost("good", 1.5, 0.0), "SUPPORTED"),
        (cost("good", 1.2, 0.0), "NOT_SUPPORTED"),
        (cost("mixed", 1.1, 0.05), "DIRECTION_ONLY"),
        (cost("bad", 1.1, 0.05), "NOT_SUPPORTED"),
        (cost("slight", 1.1, 0.05, LARGE), "NOT_RUN"),
    ],
)
def test_a_claim_is_supported_only_when_its_test_or_bound_clears_the_threshold(report, claim, status):
    assert judged(report, claim).status == status


def test_a_claim_is_not_run_only_while_a_cell_that_it_needs_is_unfinished(report):
    assert judged(report, gain("good"), ["none budget=128k", "bad budget=16k"]).status == "SUPPORTED"
    for cell in ("none budget=16k", "good budget=16k"):
        result = judged(report, gain("good"), [cell])
        assert (result.status, result.remark) == ("NOT_RUN", f"It needs cells that are unfinished ({cell}).")


def test_a_serious_caveat_holds_back_only_the_claims_on_its_comparison(report):
    def weakened(label, severity):
        caveats = (Finding("model-drift", severity, "Another model answered."),)
        marked = [replace(c, caveats=caveats) if c.label == label else c for c in report.comparisons]
        return replace(report, comparisons=marked)

    for severity, status in (("serious", "DIRECTION_ONLY"), ("warning", "SUPPORTED")):
        result = judged(weakened("good budget=16k", severity), gain("good"))
        assert (result.status, result.remark) == (status, "Another model answered.")
    assert judged(weakened("bad budget=16k", "serious"), gain("good")).status == "SUPPORTED"
    assert judged(weakened("bad budget=16k", "serious"), below({}, "bad")).status == "SUPPORTED"


def test_a_serious_finding_that_names_no_cell_holds_back_every_claim(report):
    damaged = (Finding("tape-damaged", "serious", "The tape is damaged."),)
    assert judged(report, gain("good"), findings=damaged).status == "DIRECTION_ONLY"
    assert judged(report, gain("good"), findings=damaged, methods=1).status == "SUPPORTED"


def test_the_first_edition_of_the_methods_held_back_a_memory_that_carries_over(report):
    assert judged(report, gain("good"), carrying=["good"], methods=1).status == "DIRECTION_ONLY"
    assert judged(report, gain("good"), carrying=["bad"], methods=1).status == "SUPPORTED"


def test_a_plain_report_on_a_studys_store_knows_of_carry_over_too(tmp_path):
    with Upstream(answer) as upstream:
        folder = Folder(tmp_path, upstream, tasks=8, arms={"none": {}, "notes": {"carries_over": True}})
        folder.run()
    study, plain = folder.figures(), report_json(folder.store)
    assert study["study"]["claims"][0]["status"] == "DIRECTION_ONLY"
    for [comparison] in (study["comparisons"], plain["comparisons"]):
        assert comparison["p"] < 0.05 and comparison["verdict"] == "inconclusive"
        assert [caveat["code"] for caveat in comparison["caveats"]] == ["carry-over"]


def test_a_placebo_is_not_certified_by_tiers_cut_within_categories_that_the_plan_does_not_name(tmp_path):
    tasks, category = range(240), np.arange(240) // 60
    scores = (np.random.default_rng(0).random((2, 240)) < 0.3 + 0.13 * category).astype(int)
    for arm, own in zip(("none", "mem"), scores, strict=True):
        (tmp_path / f"{arm}.csv").write_text("task,success\n" + "".join(f"t{n},{own[n]}\n" for n in tasks))
    ranked = enumerate(sorted(tasks, key=lambda n: (category[n], scores[0][n])))
    rows = (f"t{n},k{category[n]},{('hard', 'medium', 'easy')[rank % 60 // 20]}\n" for rank, n in ranked)
    (tmp_path / "tasks.csv").write_text("task,category,tier\n" + "".join(rows))
    (tmp_path / "study.toml").write_text("""
        name = "s"
        kind = "results"
        baseline = "none"
        results = "{arm}.csv"
        attributes = "tasks.csv"
        arms = { none = {}, mem = {} }
        claims = [{ kind = "hurts-and-helps", arm = "mem", by = "tier", hurts = "easy", helps = "hard" }]
    """)
    import_results(study := load_study(tmp_path), store := Store(tmp_path / "store"), print)
    with connect(store) as db:
        [claim] = analyse(db, study.snapshot, None, "test").verdict.claims
    assert [figure.status for figure in claim.evidence] == ["SUPPORTED", "SUPPORTED"]
    assert claim.status == "DIRECTION_ONLY"


def test_tiers_that_follow_the_baseline_are_no_proof(report):
    finding = Finding("baseline-strata", "serious", "They follow from the baseline's own outcomes.")
    for methods in (1, 2):
        result = judged(report, pattern("mixed", SMALL), findings=(finding,), methods=methods)
        assert result.status == "DIRECTION_ONLY"
        assert "baseline's own outcomes" in result.remark


def test_the_first_edition_of_the_methods_did_not_adjust_for_other_comparisons(report):
    assert judged(report, below(SMALL, "bad"), methods=1).status == "SUPPORTED"


def test_a_study_says_which_tasks_and_trials_its_verdict_holds_for(tmp_path):
    for arm, loss in (("none", 0.6), ("mem", 0.1)):
        rows = [f"t{n},1,{loss if n < 60 else ''}\n" for n in range(100)] + [f"t0,2,{loss}\n"]
        (tmp_path / f"{arm}.csv").write_text("task,trial,loss\n" + "".join(rows))
    (tmp_path / "study.toml").write_text("""
        name = "s"
        kind = "results"
        baseline = "none"
        results = "{arm}.csv"
        score_column = "loss"
        arms = { none = {}, mem = {} }
        analysis = { lower_is_better = true }
        claims = [{ kind = "gain", arm = "mem" }]
    """)
    import_results(study := load_study(tmp_path), store := Store(tmp_path / "store"), print)
    with connect(store) as db:
        found = analyse(db, study.snapshot, None, "test")
    assert found.verdict.verdict == "SUPPORTED"
    assert (
        found.verdict.scope
        == "The verdict holds for the 60 scored of its 100 tasks, with 1 to 2 trials each."
    )
    assert "80 episodes had a blank score" in found.report.findings[0].message


@pytest.mark.parametrize(
    ("statuses", "verdict"),
    [
        (["SUPPORTED", "SUPPORTED"], "SUPPORTED"),
        (["SUPPORTED", "NOT_RUN"], "PARTIAL"),
        (["DIRECTION_ONLY"], "PARTIAL"),
        (["DIRECTION_ONLY", "NOT_SUPPORTED"], "PARTIAL"),
        (["NOT_SUPPORTED", "NOT_RUN"], "PARTIAL"),
        (["NOT_SUPPORTED", "NOT_SUPPORTED"], "NOT_SUPPORTED"),
        (["NOT_RUN"], "NOT_RUN"),
        ([], None),
    ],
)
def test_claims_together_give_the_verdict(statuses, verdict):
    assert overall(statuses) == verdict


def test_the_published_replication_gets_its_published_verdict(shared_data, tmp_path):
    (tmp_path / "study.toml").write_text(f"""
        name = "replication"
        kind = "results"
        baseline = "a0"
        results = "{shared_data}/replication/{{arm}}_{{budget}}.csv"
        factors = {{ budget = ["16k", "128k"] }}
        arms = {{ a0 = {{}}, bm25 = {{}}, ace = {{}} }}
        claims = [
            {{ kind = "gain-shrinks", arm = "ace", factor = "budget" }},
            {{ kind = "some-arm-below", at = {{ budget = "128k" }} }},
        ]
    """)
    study_cli("run", tmp_path, "--store", tmp_path / "store")
    verdict = msgspec.json.decode((tmp_path / "study-output" / "verdict.json").read_bytes())
    assert [claim["status"] for claim in verdict["claims"]] == ["DIRECTION_ONLY", "NOT_SUPPORTED"]
    assert verdict["verdict"] == "PARTIAL"
    change = verdict["claims"][0]["evidence"][0]
    assert (change["estimate"], change["p"]) == pytest.approx((-0.12, 0.146), abs=5e-4)
