from collections import Counter

import pytest
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.suggest import CallGroup, starter_file, suggest
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.wire.types import Message, Request
from tests.support.tapes import record

TOOLS = {"tools": [{"type": "function", "function": {"name": "ls"}}]}
WORDS = ["apples", "bricks", "clocks", "drums"]


def tags(store, *arguments):
    return CliRunner().invoke(main, ["tags", *map(str, arguments), "--store", str(store.root)])


def test_suggested_rules_retag_an_old_run_by_site_and_by_template(store, tmp_path):
    def calls(word):
        yield {"prompt": f"Count {word}", "site": ("llm:ask", "agent:solve", "app:run"), "body": TOOLS}
        yield {"prompt": word, "site": ("llm:ask", "memory:Notes.reflect", "agent:solve", "app:run")}
        yield {
            "prompt": f"Curate {len(word) * ord(word[0])} (notes): {word}",
            "site": ("llm:ask", "memory:step"),
        }
        yield {"prompt": f"Summarise this: {word}", "site": ("llm:ask", "memory:step")}
        yield {"prompt": f"You grade answers. {word}"}
        yield {"prompt": f"You grade answers. {word}", "purpose": "mine"}

    record(store, "old", [call for word in WORDS for call in calls(word)], arm="ace")
    file = tmp_path / "rules.toml"

    assert tags(store, "suggest", "-o", file).exit_code == 0
    applied = tags(store, "apply", "--rules", file)

    assert applied.exit_code == 0, applied.output
    with connect(store) as db:
        purposes = Counter(purpose for (purpose,) in db.sql("SELECT purpose FROM calls").fetchall())
    assert purposes == dict.fromkeys(["task", "reflection", "curation", "compression", "judge", "mine"], 4)
    assert "reflection" in applied.stdout
    assert "nothing to suggest" in tags(store, "suggest").stderr


@pytest.mark.parametrize("template", ['it\'s "so" \\d [x]', "one\ntwo\x1b[2J\x7f\x85", "請求書 0 枚"])
def test_any_prompt_makes_a_valid_and_printable_rule_that_matches_it(template):
    text = starter_file(
        suggest([CallGroup((), embeds=False, tools=False, template=template, calls=2)], set())
    )
    (rule,) = parse_rules([text]).purpose

    assert text.replace("\n", "").isprintable()
    for prompt, matches in [(template.replace("0", "12") + " more", True), ("another", False)]:
        assert rule.matches((), "/", Request(messages=(Message(id=1, role="user", text=prompt),))) == matches


def test_a_new_rule_keeps_clear_of_frames_that_tagged_calls_share():
    group = CallGroup(("llm:ask", "memory:tidy", "app:run"), embeds=False, tools=False, template="", calls=1)
    ((_, rule),) = suggest([group], {"llm:ask", "app:run"})
    assert rule.site == "memory:tidy"


def test_bad_input_changes_nothing(store, tmp_path):
    record(store, "first", [{}])
    (tmp_path / "mine.toml").write_text("# mine")
    for arguments, complaint in [
        (["apply"], "--rules FILE"),
        (["apply", "--preset", "bfcl", "--run", "first", "--run", "frist"], "Did you mean 'first'"),
        (["suggest", "-o", tmp_path / "mine.toml"], "exists"),
    ]:
        result = tags(store, *arguments)
        assert (result.exit_code, complaint in result.stderr) == (2, True)
    assert len(store.segments()) == 1
    assert (tmp_path / "mine.toml").read_text() == "# mine"
