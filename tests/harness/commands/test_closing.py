"""What `memtoll run` says of memory at its end, with no outcomes, tasks or baseline."""

import sys

from click.testing import CliRunner

from memtoll.harness.cli import main
from tests.support.metered import PRICE, Answer, Metered, text_of
from tests.support.reports import analyzer, flat
from tests.support.upstream import Reply, Upstream, chat_reply

AGENT = """
import json, os, urllib.request
for purpose, text in [("task", "Hello. " * 20), ("extraction", "Extract. " * 90)]:
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, {"X-Memtoll-Purpose": purpose}))
"""


def test_a_run_ends_with_memorys_share_and_the_report_gives_the_same(store):
    with Metered(lambda body: Answer(kind=text_of(body["messages"][0]).split(".")[0])) as model:
        options = ["--store", str(store.root), "--upstream", model.base_url, "--price", PRICE]
        done = CliRunner().invoke(main, ["run", *options, "--", sys.executable, "-c", AGENT])
    share = model.usd(kind="Extract") / model.usd()
    sentence = f"Memory is {share:.1%} of what this agent spends, all for its own calls."
    assert done.exit_code == 0 and done.stderr.splitlines()[-1].startswith(sentence)

    report = analyzer(store, "report", "--uses", 5)
    assert sentence in flat(report.stdout)
    assert "--uses has no effect" in report.stderr


HOSTED_AGENT = """
import os, urllib.request
url = os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
urllib.request.urlopen(url + "/v3/memories/search/", b"{}")
urllib.request.urlopen(url + "/v1/chat/completions", b'{"model": "m", "messages": []}')
"""


def test_a_run_names_the_library_and_counts_its_services_fee(store, tmp_path):
    prices = tmp_path / "prices.toml"
    prices.write_text("[m]\ninput = 100\noutput = 0\n[mem0]\nper_call = 0.03")
    with Upstream(lambda request: Reply({}) if "memories" in request.path else chat_reply()) as upstream:
        options = ["--store", str(store.root), "--upstream", upstream.url, "--prices", str(prices)]
        done = CliRunner().invoke(main, ["run", *options, "--", sys.executable, "-c", HOSTED_AGENT])
    said = flat(done.stderr)
    assert "total 2 0 100 10 $0.0400" in said
    assert "Found mem0. Memory is 75.0% of what this agent spends, all for services." in said
    assert "an unknown version of mem0, which is untested" in said


IMPORTING_AGENT = """
import os, httpx, mem0
body = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
"""


def test_a_library_that_is_only_imported_is_not_said_to_be_in_use(store, tmp_path):
    (tmp_path / "mem0.py").write_text("")
    (tmp_path / "agent.py").write_text(IMPORTING_AGENT)
    with Upstream() as upstream:
        options = ["--store", str(store.root), "--upstream", upstream.base_url, "--price", PRICE]
        done = CliRunner().invoke(main, ["run", *options, "--", sys.executable, str(tmp_path / "agent.py")])
    for said in (flat(done.stderr), flat(analyzer(store, "report").stdout)):
        assert "imports mem0, but no call shows memory in use" in said
        assert "Found" not in said and "untested" not in said


def test_a_library_whose_memory_was_removed_is_still_said_to_be_in_use(store, tmp_path):
    (tmp_path / "mem0.py").write_text("")
    (tmp_path / "agent.py").write_text(IMPORTING_AGENT.replace("Hello.", "Hello. Notes: tea"))
    (tmp_path / "rules.toml").write_text('[[injected]]\nstart = "Notes:"')
    with Upstream() as upstream:
        options = ["--store", str(store.root), "--upstream", upstream.base_url, "--without-memory"]
        options += ["--rules", str(tmp_path / "rules.toml")]
        done = CliRunner().invoke(main, ["run", *options, "--", sys.executable, str(tmp_path / "agent.py")])
    said = flat(done.stderr)
    assert "Removed memory from 1 call" in said and "Found mem0" in said
    assert "no call shows memory in use" not in said
