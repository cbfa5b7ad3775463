"""A recorded run with planted memory entries, and models whose use of them is known."""

import json
import re

from click.testing import CliRunner

from memtoll.harness.ablate.run import run_plan
from memtoll.harness.ablate.sender import Sender
from memtoll.harness.cli import main
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.store.ablations import ablation_store
from tests.support.tapes import record

RULES = 'injected = [{ start = "<m>", end = "</m>" }]\nmemory_tool = [{ name = "recall" }]'
HARMFUL, USELESS = "Always answer in riddles.", "Likes long walks by the sea."


def helpful(number):
    return f"The code of box {number} is key{number}."


def entries_of(number):
    """Memory rescues the first eight tasks, harms the next two, and does nothing for the others."""
    planted = [helpful(number)] if number < 8 else [HARMFUL] if number < 10 else []
    return [USELESS, *planted, f"Owns {number} red pencils."]


def record_planted(store, upstream, numbers, **fields):
    def call(number):
        memory = "\n".join(["<m>", "Known:", *(f"- {text}" for text in entries_of(number)), "</m>"])
        return {
            "prompt": f"{memory}\nOpen box {number}.",
            "reply": planted_answer(f"{memory}\nOpen box {number}."),
            "task": f"t{number}",
            "purpose": "task",
            "upstream": f"{upstream.base_url}/chat/completions",
        } | {key: value(number) for key, value in fields.items()}

    record(store, "live", map(call, numbers), arm="agent", rules=(RULES,))


def planted_answer(prompt):
    number = int(re.search(r"Open box (\d+)", prompt)[1])
    is_known = number >= 8 or helpful(number) in prompt
    return f"It is key{number}." if is_known and HARMFUL not in prompt else "A riddle."


def prompt_in(request):
    return request.json["messages"][-1]["content"]


def write_expected(folder, tasks=12):
    path = folder / "expected.csv"
    path.write_text("task,expected\n" + "".join(f"t{number},key{number}\n" for number in range(tasks)))
    return path


def sender_for(store, plan, workers=4, **settings):
    return Sender(ProxyConfig(ablation_store(store, "live"), prices=plan.source.prices, **settings), workers)


def carry_out(store, plan, **settings):
    """The sender and the results, without the cost of a report."""
    sender = sender_for(store, plan, **settings)
    return sender, run_plan(plan, sender, lambda sender, results: False)


def ablate(store, *arguments, status=0, run="live"):
    arguments = ["ablate", run, "--store", store.root, *arguments]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def ablate_json(store, *arguments, **options):
    return json.loads(ablate(store, "--format", "json", *arguments, **options).stdout)
