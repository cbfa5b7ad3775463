import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtoll.harness.ownwork.budget import fit
from memtoll.harness.ownwork.prompts import CUT, MEMORY_END, MEMORY_START, RULES, load_prompts, task_prompt
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.rules.parts import MemoryFinder
from memtoll.proxy.wire.messages import message

TEMPLATE = "{{instructions}}{{request}}\n{{memory}}\n{{request}}"
PIECES = [
    MEMORY_START,
    MEMORY_END,
    CUT,
    "<recalled-",
    "memory>",
    "</",
    "<",
    ">",
    "{{memory}}",
    "{",
    "a",
    "\ud83d",
]
awkward = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@given(awkward, awkward, awkward)
def test_only_the_memory_is_marked_whatever_the_users_text_holds(instructions, request, memory):
    prompt = task_prompt(TEMPLATE, f"BEGIN{memory}END", False, instructions=instructions, request=request)
    ((start, end),) = MemoryFinder([parse_rules([RULES])]).find([message("user", prompt)]).spans[0]
    assert prompt[start:end].startswith(f"{MEMORY_START}\nBEGIN")
    assert prompt[start:end].endswith(f"END\n{MEMORY_END}")
    assert CUT.encode() not in prompt.encode()


def test_braces_in_the_users_text_stay_as_they_are():
    prompt = task_prompt(TEMPLATE, "{{request}} {0}", False, instructions="", request="{{memory}} %s \\1")
    assert prompt.count("{{memory}} %s \\1") == 2 and "\n{{request}} {0}\n" in prompt


def prompt_with(memory, cut):
    return task_prompt(TEMPLATE, memory, cut, instructions="", request="Q")


STORED = [f"record {number}: " + "some words " * 10 for number in range(20)]


def test_a_budget_drops_the_least_wanted_and_leaves_a_marker_that_the_rules_know():
    fitted = fit(STORED[::-1], STORED, 200, prompt_with)
    kept = len(fitted.shown)
    assert 0 < kept < 20 and list(fitted.shown) == STORED[-kept:]
    assert (
        count_tokens(fitted.prompt) <= 200 < count_tokens(prompt_with("\n".join(STORED[-kept - 1 :]), True))
    )
    assert parse_rules([RULES]).truncation_markers[0] in fitted.prompt


@pytest.mark.parametrize("budget", [None, 10_000])
def test_what_fits_is_not_cut(budget):
    assert fit(STORED[::-1], STORED, budget, prompt_with).prompt == prompt_with("\n".join(STORED), False)


def test_one_long_passage_is_cut_at_a_line():
    (shown,) = fit(["\n".join(STORED)], [], 200, prompt_with).shown
    assert shown.split("\n") == STORED[: shown.count("\n") + 1] != STORED


def test_a_budget_too_small_for_any_memory_still_asks_the_question():
    fitted = fit(STORED, STORED, 1, prompt_with)
    assert fitted.shown == () and fitted.prompt == f"Q\n{MEMORY_START}\n{CUT}\n{MEMORY_END}\nQ"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("task", "{{request}}", "lacks the slot {{memory}}"),
        ("task", "{{request}} {{memory}} {{expected}}", "unknown slot {{expected}}"),
        ("task", "{{request}} {{memory}} {{ memory }}", "more than once"),
        ("sumary", "", "Did you mean 'summary'"),
    ],
)
def test_a_replaced_prompt_is_checked(tmp_path, name, text, message):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        load_prompts({name: tmp_path / "p.txt"})


@pytest.mark.parametrize("may_decline", [False, True])
def test_a_plain_prompt_offers_declining_only_where_that_can_be_right(tmp_path, may_decline):
    (tmp_path / "task.txt").write_text(load_prompts({}, plain=True)["task"])
    for files in ({}, {"task": tmp_path / "task.txt"}):
        assert ("I do not know" in load_prompts(files, True, may_decline)["task"]) == may_decline
