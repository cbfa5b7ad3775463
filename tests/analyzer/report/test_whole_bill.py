"""Agents whose memory is paid for outside their scored tasks, against the bill that the mock itself kept."""

import json
import re
from contextlib import contextmanager
from itertools import count

import pytest
from msgspec.structs import replace
from pytest import approx

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render import render
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.gates import over_cost_ratio
from memtoll.analyzer.report.options import ReportOptions
from memtoll.analyzer.report.recommendation.figures import added_cost
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from memtoll.proxy.store import Store
from tests.support.metered import CACHE_READ, INPUT, OUTPUT, PRICE, Answer, Metered, text_of, tokens
from tests.support.proxying import send
from tests.support.reports import flat, labelled
from tests.support.tapes import score
from tests.support.upstream import Reply

RULES = '[[injected]]\nstart = "<memory>"\nend = "</memory>"\n[[memory_tool]]\nname = "recall_*"\n'
USERS = [f"user{number}" for number in range(6)]
INSTRUCTIONS = "Be the shop's help. " * 600
TOOLS = [
    {"type": "function", "function": {"name": "recall_facts", "description": "Find what was said. " * 90}}
]
RECALLED = "They sit by the window. " * 10
FEE = 0.002


def reply(body):
    """The first word of the last message is the call's kind in the mock's log."""
    last = body["messages"][-1]
    if body.get("tools") and last["role"] == "user":
        return Answer("", (("recall_facts", {"about": "seat"}),), kind="turn")
    return Answer(kind="task" if last["role"] == "tool" else text_of(last).split()[0])


class WithHostedMemory(Metered):
    """Also answers at the paths of mem0's hosted API."""

    hosted_calls = 0

    def serve(self, request):
        if "/memories/" not in request.path:
            return super().serve(request)
        self.hosted_calls += 1
        return Reply({"results": []})


class Agents:
    """Each arm calls with its own name as its key, so the mock bills it apart."""

    def __init__(self, store, model):
        self.store, self.model, self.numbers = store, model, count()

    @contextmanager
    def command(self, arm, scores=None):
        run = f"{arm}-{next(self.numbers)}"
        config = ProxyConfig(
            store=self.store, upstream=self.model.url, run=run, arm=arm, rules=parse_rules([RULES])
        )
        with start_proxy(config) as proxy:

            def post(body, **more):
                return send(proxy, {"model": "m"} | body, headers={"Authorization": f"Bearer {arm}"}, **more)

            def call(purpose, text, system=None, **tags):
                messages = [{"role": "system", "content": system}] if system else []
                messages.append({"role": "user", "content": f"{purpose} {text}"})
                post({"messages": messages}, purpose=purpose, **tags)

            yield call, post
        if scores:
            score(self.store, run, arm, dict.fromkeys(scores, 1))

    def conversations(self, arm, remembers):
        """Each user tells something in one conversation, which has no score, and asks in another."""
        with self.command(arm, [f"{user}-ask" for user in USERS]) as (call, _):
            for size, user in enumerate(USERS, 1):
                call("task", "I sit by the window.", task=f"{user}-tell", owner=user)
                if remembers:
                    call("extraction", f"{user} " + "fact " * 50 * size, task=f"{user}-tell", owner=user)
                call("task", "Where do I sit?", task=f"{user}-ask", owner=user)

    def phases(self, arm, ingests):
        questions = [f"{user}-question" for user in USERS]
        if ingests:
            with self.command(arm) as (call, _):
                for question in questions:
                    call("extraction", question + " fact" * 500, task=question)
        with self.command(arm) as (call, _):
            for question in questions:
                call("task", question + " fact" * (50 if ingests else 500), task=question)
        with self.command(arm, questions) as (call, _):
            for question in questions:
                call("judge", question, task=question)

    def layout(self, arm, template):
        questions = [f"layout{number}" for number in range(24)]
        with self.command(arm, questions) as (call, _):
            for question in questions:
                memory = f"<memory>{question} likes tea</memory>"
                call("task", question, template.format(memory=memory, rest=INSTRUCTIONS), task=question)

    def tools(self, arm):
        """One turn goes on asking the memory, and the next answers."""
        with self.command(arm, USERS) as (_, post):
            for user in USERS:
                messages = [{"role": "user", "content": f"task of {user}: " + "Where do I sit now? " * 20}]
                turn = post({"messages": messages, "tools": TOOLS}, purpose="task", task=user)
                asked = turn.json["choices"][0]["message"]
                result = {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": RECALLED}
                post({"messages": [*messages, asked, result], "tools": TOOLS}, purpose="task", task=user)

    def hosted(self, arm, paths):
        with self.command(arm, USERS) as (call, post):
            for user in USERS:
                for path in paths:
                    post({"user_id": user}, path=f"/v3/memories/{path}/", task=user)
                call("task", "Where do I sit?", task=user)


@pytest.fixture(scope="module")
def model():
    with WithHostedMemory(reply) as server:
        yield server


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, model):
    agents = Agents(Store.at(tmp_path_factory.mktemp("bill")), model)
    agents.conversations("forgets", remembers=False)
    agents.conversations("remembers", remembers=True)
    agents.phases("rereads", ingests=False)
    agents.phases("ingests", ingests=True)
    agents.layout("plain", "{rest}")
    agents.layout("top", "{memory}{rest}")
    agents.layout("bottom", "{rest}{memory}")
    agents.tools("tools")
    agents.hosted("alone", ())
    agents.hosted("hosted", ("search", "add"))
    return agents.store


@pytest.fixture(scope="module")
def report_on(recorded):
    with connect(recorded, prices=Prices.from_options(PRICE, None)) as db:
        yield lambda baseline, *arms, **more: build_report(
            db, ReportOptions(baseline=baseline, arms=arms, **more)
        )


def test_memory_written_in_an_unscored_conversation_is_in_the_ratio_and_the_cost_per_task(report_on, model):
    report = report_on("forgets", "remembers")
    cell, (comparison,), (writing,) = report.cells[1], report.comparisons, report.writing
    truth = model.usd(key="remembers") / model.usd(key="forgets")
    assert truth > 5 and comparison.cost_ratio.ratio == approx(truth)
    assert comparison.cost_ratio.interval[0] < truth * 0.8  # the owners' costs differ
    assert comparison.full_cost_ratio == comparison.cost_ratio
    assert cell.cost_per_task_usd == approx(model.usd(key="remembers") / len(USERS))
    assert (cell.unscored_tasks, cell.missing_episodes) == (len(USERS), 0)
    extractions = model.logged(key="remembers", kind="extraction")
    assert cell.toll.share == approx(sum(call.usd for call in extractions) / model.usd(key="remembers"))
    assert [owner.write_usd for owner in writing.owners] == approx([call.usd for call in extractions])
    assert "Finish the run" not in flat(render(report))


def test_the_owners_table_says_what_is_assigned_to_no_owner(report_on):
    report = report_on("forgets", "remembers")
    assert "(no owner)" not in render(report)
    (writing,) = report.writing
    with_unowned_text = replace(report, writing=(replace(writing, read_usd=writing.read_usd + 2),))
    assert "(no owner) - $0.0000 $2.00" in flat(render(with_unowned_text))


def test_ingesting_answering_and_judging_in_three_commands_are_one_trial(report_on, model):
    report = report_on("rereads", "ingests", uses=10)
    written, asked = (model.usd(key="ingests", kind=kind) for kind in ("extraction", "task"))
    reread = model.usd(key="rereads", kind="task")
    assert [(cell.episodes, cell.missing_episodes) for cell in report.cells] == [(len(USERS), 0)] * 2
    assert report.comparisons[0].cost_ratio.ratio == approx((written + asked) / reread)
    assert report.spending.judge_usd == approx(model.usd(kind="judge"))

    (writing,) = report.writing
    assert writing.upfront_usd == approx(written)
    assert writing.cost_ratio == approx((written / 10 + asked / 6) / (reread / 6))
    assert added_cost(report, report.comparisons[0]) == approx(written / 10 + (asked - reread) / 6)
    assert [len(list(over_cost_ratio(report, writing.cost_ratio * by))) for by in (0.999, 1.001)] == [1, 0]
    uses = writing.break_even_uses
    assert written + uses * asked / 6 <= uses * reread / 6
    assert written + (uses - 1) * asked / 6 > (uses - 1) * reread / 6


def test_memory_ahead_of_the_instructions_is_found_to_break_the_cache_at_a_price(report_on, model):
    report = report_on("plain", "top", "bottom")
    for arm, cell in labelled(report.cells).items():
        calls = model.logged(key=arm)
        assert cell.cache_hit_rate == approx(sum(c.cached for c in calls) / sum(c.input for c in calls))
    (finding,) = (finding for finding in report.findings if finding.code == "cache-broken")
    (line,) = finding.evidence
    lost_usd = float(re.fullmatch(r"top: .*\$([\d.]+) more", line)[1])
    assert lost_usd == approx(model.usd(key="top") - model.usd(key="bottom"), rel=0.02)

    (alone,) = (finding for finding in report_on("top", "top").findings if finding.code == "cache-broken")
    most_usd = float(re.fullmatch(r"top: .*up to .*\$([\d.]+) more", alone.evidence[0])[1])
    assert lost_usd <= most_usd < lost_usd * 1.1


def test_memory_as_tools_costs_its_turns_its_definitions_and_its_results(report_on, model):
    (cell,) = report_on("tools", "tools").cells
    turns = model.usd(key="tools", kind="turn")
    definitions = len(USERS) * len(tokens(json.dumps(TOOLS, separators=(",", ":")))) * INPUT / 1e6
    results = len(USERS) * len(tokens(RECALLED)) * INPUT / 1e6
    toll = cell.toll
    assert (toll.tool_turns_usd, toll.own_calls_usd, toll.services_usd) == approx((turns, 0, 0))
    assert toll.usd == approx(toll.tool_turns_usd + toll.tool_definitions_usd + toll.injected_usd)
    assert toll.share == approx((turns + definitions + results) / model.usd(key="tools"), rel=0.02)


def test_a_hosted_memory_with_no_price_makes_a_lower_bound_and_says_how_to_price_it(report_on):
    report = report_on("alone", "hosted")
    (comparison,), cell = report.comparisons, report.cells[1]
    assert (comparison.cost_ratio, comparison.cost_ratio_gap, cell.toll.share) == (None, "no-price", None)
    assert 'lower bound. In a file, write ["mem0"] and under it per_call' in flat(render(report))
    found = " ".join(finding.message for finding in report.findings)
    assert "12 calls to a memory service had no price" in found and "an unknown version of mem0" in found


def test_a_hosted_memory_costs_its_fee_for_each_call(recorded, model):
    rates = {"input": INPUT, "output": OUTPUT, "cache_read": CACHE_READ}
    with connect(recorded, prices=Prices.from_table({"m": rates, "mem0": {"per_call": FEE}})) as db:
        report = build_report(db, ReportOptions(baseline="alone", arms=("hosted",)))
    fees, cell = model.hosted_calls * FEE, report.cells[1]
    truth = (fees + model.usd(key="hosted")) / model.usd(key="alone")
    assert truth > 40 and report.comparisons[0].cost_ratio.ratio == approx(truth)
    assert (cell.toll.services_usd, report.writing[0].write_usd) == approx((fees, fees / 2))
    assert cell.memory_time.blocking.total_s > 0
    assert [library.name for library in report.libraries] == ["mem0"]
