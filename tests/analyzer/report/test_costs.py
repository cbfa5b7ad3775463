import msgspec
import pytest
from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import TokenColumns
from tests.support.reports import flat, labelled, passes
from tests.support.tapes import record, score

PRICES = Prices.from_table({"m": {"input": 1000, "output": 2000, "cache_read": 1000}})
"""A tenth of a cent for an input token, and twice that for an output token."""
INJECTED = ('[[injected]]\nstart = "<memory>"\nend = "</memory>"\n',)
TASKS = [f"t{number}" for number in range(1, 9)]


def each(purpose, usage, **fields):
    return [{"task": task, "purpose": purpose, "usage": usage, "prompt": task} | fields for task in TASKS]


def run(store, arm, calls, pattern="11111111", **start):
    made = record(store, arm, calls, arm=arm, **start)
    score(store, arm, arm, passes(pattern))
    return made


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("costs"))
    plain = run(store, "plain", each("task", (100, 10)), "00000000", rules=INJECTED)
    cached = {"prompt_tokens": 200, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 50}}
    run(
        store,
        "reflective",
        each("task", None, prompt="<memory>a b c</memory> go", answer={"usage": cached})
        + each("reflection", (50, 20))
        + each("judge", (28, 1)),
        rules=INJECTED,
    )
    record(store, "building", [{"purpose": "extraction", "usage": (998, 1)}], arm="built", builds=True)
    run(store, "built", each("task", (40, 10)), uses=("building",))
    run(store, "loose", [*each("task", (100, 10)), {"purpose": "curation", "usage": (798, 1)}])
    run(store, "unpriced", each("task", (100, 10)) + each("reflection", (5, 5), model="private")[:3])
    refused = {"status": 400, "response": b'{"error": {"message": "no"}}'}
    run(store, "refused", each("task", (100, 10)) + each("reflection", None, **refused))
    lost = {"task": "t1", "purpose": "task", "status": 502, "fault": "reset", "response": b""}
    run(store, "cut", [*each("task", (100, 10)), lost])
    copies = [{"task": c.task, "purpose": "task", "origin": "coupled", "source": c.id} for c in plain]
    run(store, "coupled", copies)
    record(store, "unscored", each("task", (100, 10)), arm="unscored")
    score(store, "imported", "imported", passes("1111", tokens=TokenColumns(task_input=7, task_output=1)))
    with connect(store, prices=PRICES) as connection:
        yield connection


@pytest.fixture(scope="module")
def report(db):
    return build_report(db, ReportOptions(baseline="plain", uses=100, per_task=True))


@pytest.fixture(scope="module")
def cells(report):
    return labelled(report.cells)


@pytest.fixture(scope="module")
def comparisons(report):
    return labelled(report.comparisons)


def test_a_cells_totals_include_memorys_calls_and_not_the_judges(cells):
    cell = cells["reflective"]
    assert [(p.purpose, p.calls, p.cost_usd, p.latency_s) for p in cell.purposes] == [
        ("task", 8, 1.76, 4),
        ("reflection", 8, 0.72, 4),
    ]
    assert (cell.input_tokens, cell.memory_input_tokens, cell.output_tokens) == (2000, 400, 240)
    shares = cell.memory_share
    assert (shares.input, shares.output, shares.cost) == approx((400 / 2000, 160 / 240, 0.72 / 2.48))
    assert cell.cache_hit_rate == 400 / 1600


def test_the_parts_of_task_prompts_sum_to_their_input(cells):
    prompt = cells["reflective"].prompt
    assert prompt.injected_tokens > 0 and sum(msgspec.structs.astuple(prompt)[:5]) == 1600
    assert cells["reflective"].memory_share.injected == approx(prompt.injected_tokens / 2000)
    assert (cells["plain"].injected_tokens, cells["built"].injected_tokens) == (0, None)


def test_cost_per_task_per_success_and_per_extra_success(cells, comparisons):
    assert (cells["plain"].cost_per_task_usd, cells["plain"].cost_per_success_usd) == (0.12, None)
    assert cells["reflective"].cost_per_success_usd == 0.31
    comparison = comparisons["reflective"]
    assert (comparison.cost_ratio.ratio, comparison.cost_per_extra_success_usd) == approx((0.31 / 0.12, 0.19))
    assert [label for label, cell in cells.items() if cell.on_frontier] == ["built"]


def test_building_is_apart_and_breaks_even_when_tasks_cost_less(report, cells):
    (build,) = report.builds
    assert cells["built"].cost_usd == 0.48
    assert (build.cost_usd, build.cost_per_use_usd, build.break_even_uses) == (1, 0.01, 17)


def test_calls_with_no_task_count_in_the_cell_and_leave_the_ratio_without_an_interval(cells, comparisons):
    assert (cells["loose"].cost_usd, cells["loose"].cost_per_task_usd) == (1.76, 0.22)
    ratio = comparisons["loose"].cost_ratio
    assert (ratio.ratio, ratio.interval) == (approx(0.22 / 0.12), None)


def test_an_unpriced_model_makes_a_lower_bound_and_no_cost_ratio(report, cells, comparisons):
    cell = cells["unpriced"]
    assert (cell.cost_usd, cell.unknown_cost, cell.unknown_usage) == (0.96, 3, 0)
    assert (cell.memory_cost_usd, cell.memory_share.cost, cell.cost_per_task_usd) == (None, None, None)
    assert comparisons["unpriced"].cost_ratio is None and comparisons["unpriced"].input_ratio.ratio > 1
    assert [(price.model, price.input) for price in report.prices] == [("m", 1000), ("private", None)]
    text = flat(render(report))
    assert "≥$0.9600" in text and "3 calls of unpriced" in text


def test_unknown_usage_is_never_zero(report, cells, comparisons):
    assert (cells["cut"].unknown_usage, cells["cut"].memory_share.input) == (1, None)
    assert (comparisons["cut"].cost_ratio, comparisons["cut"].input_ratio) == (None, None)
    assert "Usage is unknown for 1 call of cut" in flat(render(report))


def test_calls_that_were_turned_down_cost_nothing(cells, comparisons):
    cell = cells["refused"]
    assert (cell.calls, cell.memory_input_tokens, cell.memory_cost_usd, cell.unknown_cost) == (16, 0, 0, 0)
    assert comparisons["refused"].cost_ratio.ratio == 1


def test_a_runners_columns_need_a_flat_price(cells):
    cell = cells["imported"]
    assert (cell.cost_source, cell.calls, cell.input_tokens, cell.cost_usd) == ("runner", None, 28, None)


def test_what_was_spent_reconciles_with_what_the_arms_cost(report, cells):
    spent = report.spending
    assert (cells["coupled"].cost_usd, spent.coupled_usd, spent.judge_usd, spent.build_usd) == (
        0.96,
        0.96,
        0.24,
        1,
    )
    assert spent.arms_usd == approx(sum(cell.cost_usd or 0 for cell in report.cells))
    assert spent.spent_usd == approx(spent.arms_usd + spent.build_usd + spent.judge_usd - spent.coupled_usd)


def test_each_task_has_its_cost_by_purpose(report):
    first = next(task for task in report.task_costs if task.arm == "reflective")
    assert (first.task, [(p.purpose, p.cost_usd) for p in first.purposes]) == (
        "t1",
        [("task", 0.22), ("reflection", 0.09)],
    )


def test_calls_without_outcomes_give_cost_alone_and_say_how_to_add_them(db):
    report = build_report(db, ReportOptions(arms=("unscored",)))
    (cell,) = report.cells
    assert (cell.tasks, cell.success_rate, cell.cost_usd, cell.cost_per_task_usd) == (0, None, 0.96, 0.12)
    assert report.spending.spent_usd == 0.96
    text = flat(render(report))
    assert "cost alone" in text and "memtoll import" in text and "Success" not in text


def test_a_ratio_that_cannot_be_given_says_why(report, comparisons):
    gaps = {arm: comparisons[arm].cost_ratio_gap for arm in ("reflective", "unpriced", "cut", "loose")}
    assert gaps == {"reflective": None, "unpriced": "no-price", "cut": "no-usage", "loose": "no-task-ids"}
    assert "no cost ratio for cut, because the usage of some calls is unknown" in flat(render(report))


def test_the_full_cost_ratio_spreads_building_over_its_uses(comparisons):
    assert comparisons["built"].full_cost_ratio.ratio == approx((0.06 + 1 / 100) / 0.12)
