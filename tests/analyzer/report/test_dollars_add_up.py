"""Every dollar has one place, whatever mix of runs a store holds."""

import random

import pytest
from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store import Store
from tests.support.tapes import record, score

ARMS = 40
SCORED = [f"ask{number}" for number in range(4)]
DOLLAR_A_TOKEN = Prices.from_options("1e6,1e6", None)


class Mix:
    """Records a random arm at a time, and keeps its own ledger."""

    def __init__(self, store, seed):
        self.store, self.random = store, random.Random(seed)
        self.spent = self.copied = self.built = self.judged = 0
        self.cost, self.complete = {}, []

    def maybe(self):
        return self.random.random() < 0.5

    def call(self, purpose, task=None, **fields):
        tokens = self.random.randint(1, 999)
        return {"purpose": purpose, "task": task, "usage": (tokens, 1), "prompt": str(tokens)} | fields

    def record(self, run, arm, calls, **start):
        made = record(self.store, run, calls, arm=arm, upstream="http://127.0.0.1:1/v1", **start)
        for call in calls:
            usd, origin = sum(call["usage"]), call.get("origin", "upstream")
            self.spent += usd * (origin == "upstream")
            self.copied += usd * (origin == "coupled")
            if start.get("builds"):
                self.built += usd
            elif call["purpose"] == "judge":
                self.judged += usd
            elif origin != "replay":
                self.cost[arm] = self.cost.get(arm, 0) + usd
        return made

    def add(self, arm):
        owners = {task: self.random.choice(["ann", "bob", None]) for task in SCORED}
        uses = ()
        if self.maybe():
            uses = (f"{arm}-build",)
            self.record(uses[0], arm, [self.call("extraction")], builds=True)
        if self.maybe():
            ingested = self.random.sample([*SCORED, None, "history"], 3)
            self.record(f"{arm}-ingest", arm, [self.call("extraction", task) for task in ingested])

        calls = [self.call("task", task, owner=owner) for task, owner in owners.items()]
        if arm != "a0" and self.maybe():
            calls[0] |= {"origin": "coupled", "source": "elsewhere"}
        calls += [self.call("reflection", task) for task in SCORED if self.maybe()]
        for task in ("tell0", "tell1", None):
            owner = self.random.choice(["ann", "bob", "asks nothing", None])
            calls += [self.call(each, task, owner=owner) for each in ("task", "extraction") if self.maybe()]
        made = self.record(arm, arm, calls, uses=uses)

        scorer = arm
        if self.maybe():  # the resume reuses one task, and pays for all of another again
            scorer = f"{arm}-resume"
            copies = [
                call | {"origin": "replay", "source": source.id}
                for call, source in zip(calls, made, strict=True)
                if call["task"] == SCORED[1]
            ]
            again = self.call("task", SCORED[2], owner=owners[SCORED[2]])
            self.record(scorer, arm, [*copies, again], replay_of=arm, resumes=True)
            self.cost[arm] -= sum(sum(call["usage"]) for call in calls if call["task"] == SCORED[2])
        if self.maybe():
            scorer = f"{arm}-judge"
            self.record(scorer, arm, [self.call("judge", task) for task in SCORED])
        tasks = SCORED[:-1] if arm != "a0" and self.random.random() < 0.25 else SCORED
        score(self.store, scorer, arm, {task: self.random.randint(0, 1) for task in tasks})
        if tasks == SCORED:
            self.complete.append(arm)


@pytest.mark.parametrize("seed", [1])
def test_the_reports_dollars_are_what_was_spent_plus_coupled_copies(tmp_path, seed):
    mix = Mix(Store.at(tmp_path), seed)
    for number in range(ARMS):
        mix.add(f"a{number}")
    with connect(mix.store, prices=DOLLAR_A_TOKEN) as db:
        report = build_report(db, ReportOptions(baseline="a0"))

    spending, cells = report.spending, {cell.arm: cell for cell in report.cells}
    assert {arm: cell.cost_usd for arm, cell in cells.items()} == approx(mix.cost)
    assert (spending.spent_usd, spending.coupled_usd) == approx((mix.spent, mix.copied))
    assert (sum(build.cost_usd for build in report.builds), spending.judge_usd) == approx(
        (mix.built, mix.judged)
    )
    shown = sum(mix.cost.values()) + spending.build_usd + spending.judge_usd + spending.abandoned_usd
    assert shown == approx(mix.spent + mix.copied)

    for cell in cells.values():
        places = cell.cost_places
        assert places.scored_usd + places.missing_usd + places.unscored_usd + places.no_task_usd == approx(
            cell.cost_usd
        )
        assert cell.trials == 1
    ratios = {comparison.arm: comparison for comparison in report.comparisons}
    built = {build.arm: build.cost_usd for build in report.builds}
    whole = {arm: cost + built.get(arm, 0) for arm, cost in mix.cost.items()}
    for arm in mix.complete[1:]:
        assert cells[arm].cost_per_task_usd * len(SCORED) == approx(mix.cost[arm])
        assert ratios[arm].cost_ratio.ratio == approx(mix.cost[arm] / mix.cost["a0"])
        assert ratios[arm].full_cost_ratio.ratio == approx(whole[arm] / whole["a0"])
