"""A memory of the user's own making, from a first run to the answer, with the usual mistakes."""

import re
import shlex
import sys

from click.testing import CliRunner

from memtoll.harness.cli import main
from tests.support.reports import flat
from tests.support.upstream import Upstream, chat_reply

AGENT = """
import json, os, urllib.request
def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
    return int(b"L7" in reply)
rows = [f"T{n},{ask(f'<notes>L7</notes>Locker {n}?')}" for n in range(8)]
ask("Jot it down.")
open("out.csv", "w").write("\\n".join(["Ticket,success", *rows]))
"""
RULES = """
purpose = [{name = "task", prompt_regex = "Locker"}, {name = "other", prompt_regex = "Jot"}]
injected = [{start = "<notes>", end = "</notes>"}]
"""


def test_each_mistake_is_named_with_a_cure_that_works(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMTOLL_STORE", str(store.root))
    rules = tmp_path / "rules.toml"
    rules.write_text(RULES)

    def memtoll(words, *more):
        return flat(CliRunner().invoke(main, [*shlex.split(words), *more], catch_exceptions=False).output)

    with Upstream(lambda request: chat_reply("L7" if b"L7" in request.body else "no")) as upstream:

        def run(flags):  # a dollar a call
            command = f"run --upstream {upstream.base_url} --price 10000,0 --results out.csv {flags}"
            return memtoll(command, "--", sys.executable, "-c", AGENT)

        assert "--arm notes --task-column COLUMN" in run("--arm notes --run first")
        memtoll("import out.csv --run first --arm notes --task-column Ticket")
        applied = memtoll("tags apply --rules rules.toml")
        assert "leave 1 call with no known purpose" in applied and "them --rules rules.toml" in applied

        said = run("--arm none --run bad --without-memory --task-column Ticket")
        assert said.index("this run was given none") < said.index("Recorded 9 calls")
        memtoll(re.search("`memtoll (forget bad)`", said)[1], "--yes")

        said = run("--arm notes --without-memory --rules rules.toml --task-column Ticket")
        assert "given none" not in said
        assert "nothing is compared. Runs with memory and runs without it" in memtoll("report")
        memtoll(re.search("To move this run: `memtoll (.*?)`", said)[1])

    # One call in eight tasks is $125 per 1,000.
    answer = memtoll("report")
    assert "It costs no more than the baseline. Main weakness: none is charged for 1 call" in answer
    assert "understated by up to $125" in answer
    rules.write_text(RULES.replace("other", "extraction"))
    assert "Warning" not in memtoll("tags apply --rules rules.toml")
    answer = memtoll("report")
    assert "It adds $125" in answer and "understated" not in answer
