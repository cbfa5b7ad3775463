from collections import Counter

import pytest
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.suggest.purposes import CallGroup, suggest
from memtoll.analyzer.db.suggest.starter import starter_file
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


POLICY = "Answer for the shop. " + "Be brief. " * 200


def chat(system, *turns):
    roles = ["system", *("assistant" if place % 2 else "user" for place in range(len(turns)))]
    return [{"role": role, "content": text} for role, text in zip(roles, [system, *turns], strict=True)]


def tool(name):
    return {"tools": [{"type": "function", "function": {"name": name}}]}


def suggested(store, calls):
    record(store, "run", calls, arm="a")
    result = tags(store, "suggest")
    assert result.exit_code == 0, result.output
    return parse_rules([result.stdout])


def test_suggestions_name_markers_and_tools_and_hold_none_of_the_users_words(store):
    def calls(word):
        system = f"Known facts:\n- likes {word}\n\n{POLICY}"
        yield {"messages": chat(system, f"Hello, I like {word}"), "body": tool("recall_notes")}
        yield {"messages": chat(system, "Hello, it is me", "Hi", word), "body": tool("recall_notes")}
        yield {"prompt": f"Hello, I like {word}"}

    rules = suggested(store, [call for word in WORDS for call in calls(word)])

    assert not any("Hello" in (rule.prompt_regex or "") for rule in rules.purpose)
    assert [(rule.start, rule.end) for rule in rules.injected] == [("Known facts:", "\n\n")]
    assert [rule.name for rule in rules.memory_tool] == ["recall_notes"]


@pytest.mark.parametrize(
    ("system", "purpose"), [("You are the memory manager.", "extraction"), ("Fill in the form.", "other")]
)
def test_the_commonest_call_is_not_taken_for_the_task_even_if_it_offers_tools(store, system, purpose):
    unclear = {"messages": chat(system, "Hi"), "body": tool("Row"), "site": ("llm:ask", "m:step", "a:answer")}
    answering = {"messages": chat(POLICY, "Hi", "Hello", "Bye"), "site": ("llm:ask", "a:answer")}
    assert [rule.name for rule in suggested(store, [unclear] * 5 + [answering]).purpose] == [purpose, "task"]


def test_a_judge_beside_a_recognised_library_gets_a_rule_and_the_task_needs_none(store):
    sites = [("mem0.memory.main:Memory.add", "a:main"), ("a:talk", "a:main"), ("a:grade", "a:main")]
    rules = suggested(store, [{"site": site} for site in sites])
    assert [(rule.name, rule.site) for rule in rules.purpose] == [("judge", "a:grade")]


@pytest.mark.parametrize("start", ["On file:\\n", "On file:"])
def test_an_applied_marker_corrects_the_recorded_one(store, tmp_path, start):
    blocks = ["On file:\n- likes apples\n\n", "On file:\n\n\n"]
    calls = [{"messages": chat(block + POLICY, "Hi"), "usage": None} for block in blocks]
    record(store, "run", calls, rules=('[[injected]]\nstart = "On file:\\n"',))
    (tmp_path / "better.toml").write_text(f'[[injected]]\nstart = "{start}"\nend = "\\n\\n"')

    assert tags(store, "apply", "--rules", tmp_path / "better.toml").exit_code == 0

    with connect(store) as db:
        injected = db.sql("SELECT injected_tokens FROM calls ORDER BY 1 DESC").fetchall()
    assert injected == [(7,), (0,)]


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


def test_a_function_that_writes_notes_is_taken_for_extraction():
    group = CallGroup(("bot:llm", "bot:update_notes"), embeds=False, tools=False, template="Jot", calls=2)
    ((_, rule),) = suggest([group], set())
    assert rule.name == "extraction"
