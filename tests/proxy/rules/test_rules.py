import pytest

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.rules.load import load_rules, preset_names
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.rules.parts import MemoryFinder
from memtoll.proxy.wire.messages import message
from memtoll.proxy.wire.types import Message, Request


def injected_spans(rules, text):
    return MemoryFinder([rules]).find([message("user", text)]).spans.get(0, [])


def request(text="hello", *, model="m", tools=False):
    offered = [Message(id=1, role="tools", text="[]")] * tools
    return Request(model=model, messages=(*offered, Message(id=2, role="user", text=text)))


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ("", True),
        ('site = ["other", "Notes.reflect"]', True),
        ('site = "notes:reflect"', False),
        ('prompt = "lesson"', True),
        ("prompt_regex = '\\Alesson'", False),
        ('path = "*/completions"', True),
        ('model = "small-*"', True),
        ("tools = true", False),
        ("tools = false", True),
        ('prompt = "lesson"\nmodel = "large-*"', False),
    ],
)
def test_a_purpose_rule_needs_all_of_its_conditions(condition, matches):
    rules = parse_rules([f'[[purpose]]\nname = "found"\n{condition}'])
    call = ("agent.notes:Notes.reflect",), "/v1/chat/completions?v=1", request("a lesson", model="small-1")
    assert rules.purpose_of(*call).name == ("found" if matches else "untagged")


def test_the_users_file_comes_before_a_preset(tmp_path):
    (tmp_path / "mine.toml").write_text('memory_purposes = ["mine"]\n[[purpose]]\nname = "mine"', "utf-16")
    rules = load_rules([tmp_path / "mine.toml"], ["bfcl"])
    assert rules.purpose_of(("h:_query_FC",), "/", request()).name == "mine"
    assert rules.is_memory("mine")
    assert parse_rules(rules.texts) == rules


def test_injected_text_runs_to_its_end_marker_or_the_end_of_the_message():
    rules = parse_rules(['[[injected]]\nstart = "<m>"\nend = "</m>"\n[[injected]]\nstart = "Notes:"'])
    text = "a <m>x</m> b Notes: <m>y</m> z"
    assert [text[start:end] for start, end in injected_spans(rules, text)] == [
        "<m>x</m>",
        "Notes: <m>y</m> z",
    ]


def test_markers_with_nothing_between_them_are_no_injected_text():
    rules = parse_rules(['[[injected]]\nstart = "<m>"\nend = "</m>"\n[[injected]]\nstart = "Notes:"'])
    assert injected_spans(rules, "<m>\n</m> <m>x</m> Notes:\n") == [(9, 17)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[purpose]\n", "not valid TOML"),
        ('[[purpose]]\nname = "a"\nsight = "f"', "Did you mean 'site'"),
        ('[[purpose]]\nname = " "', "needs a name"),
        ('[[purpose]]\nname = "a"\nprompt_regex = "("', "not a regular expression"),
        ('[[task]]\nsite = "f"\nlocal = "entry[\'id\']"', "entry.id"),
        ('[[injected]]\nstart = ""', "cannot be empty"),
        ('truncation_markers = [""]', "cannot be empty"),
        ('base_url_variables = ["A=B"]', "environment variable"),
        ("[[volatile]]", "either `regex` or `field`"),
        ('[[route]]\nto = "gateway"', "http://"),
    ],
)
def test_a_bad_rule_is_named_with_its_file(text, complaint):
    with pytest.raises(InputError, match=r"mine\.toml") as error:
        parse_rules([text], ["mine.toml"])
    assert complaint in str(error.value)


def test_every_preset_loads_and_a_wrong_name_gets_a_suggestion():
    assert preset_names() == ["bfcl", "claude-code", "evomembench", "longmemeval", "mem0-locomo"]
    assert all(load_rules(presets=[name]).purpose for name in preset_names())
    with pytest.raises(InputError, match="Did you mean 'evomembench'"):
        load_rules(presets=["EvoMem-Bench"])


@pytest.mark.parametrize(
    ("frames", "purpose"),
    [
        ("h:Handler._query_FC m:process_one_sample", "task"),
        ("a:ACE._reflector_call a:ACE.update", "reflection"),
        ("a:ACE._curator_call a:ACE.update", "curation"),
        ("r:Bank._judge_call r:Bank.update", "reflection"),
        ("r:Bank._embed_one r:Bank.utilize", "retrieval"),
        ("mem0.memory.main:Memory.add b:Mem0Memory.update", "extraction"),
        ("k:KB._summarize_trajectory k:KB.drain_usage", "extraction"),
        ("bfcl_eval.memory.memagent:MemAgentMemory.compress", "compression"),
        ("agent:AgentWrapper._handle_memagent_agent i:_memorize_context_chunks", "compression"),
        ("methods.graph_rag:GraphRAG.process_documents m:process_single_query", "extraction"),
        ("m:grade_question m:process_item", "judge"),
        ("p:Provider.provide_memory m:process_item", "retrieval"),
        ("mem0.memory.main:Memory.search m:process_single_query", "retrieval"),
        ("m:Agent.generate m:eval_one", "task"),
        ("m:something_new", None),
    ],
)
def test_the_evomembench_preset_tells_its_calls_apart(frames, purpose):
    rules = load_rules(presets=["evomembench"])
    assert rules.purpose_of(tuple(frames.split()), "/v1/chat/completions", request()).name == (
        purpose or "untagged"
    )


def test_memagents_answer_is_a_task_call_with_injected_text():
    rules, prompt = load_rules(presets=["evomembench"]), "Answer.\n\nRelevant memory:\nIt rained."
    site = "agent:AgentWrapper._chat_complete", "agent:AgentWrapper._handle_memagent_agent"
    assert rules.purpose_of(site, "/v1/chat/completions", request(prompt)).name == "task"
    assert injected_spans(rules, prompt) == [(len("Answer."), len(prompt))]


def test_a_purpose_comes_with_the_rule_that_matched_unless_the_call_is_tagged():
    rules = parse_rules(['[[purpose]]\nname = "a"\npath = "/a"\n[[purpose]]\nname = "b"'])
    assert rules.purpose_of((), "/b", request()).source == "rule"
    tagged = rules.purpose_of((), "/b", request(), "judge")
    assert (tagged.name, tagged.source) == ("judge", "tag")
