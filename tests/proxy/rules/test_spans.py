import pytest

from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.libraries import known_libraries
from memtoll.proxy.rules.parts import MemoryFinder
from memtoll.proxy.wire.messages import message

RECALLED = ["Rides a blue bike", "Lives in Porto"]


def injected(*messages):
    finder = MemoryFinder([Rules()], known_libraries())
    spans = finder.find([message(*each) for each in messages], RECALLED).spans
    return [messages[place][1][start:end] for place, ranges in spans.items() for start, end in ranges]


@pytest.mark.parametrize(
    "block",
    [
        "What we know:\n- Rides a blue bike\n- Lives in Porto",
        "### 記憶\n1. Rides a blue bike (0.91)\n2. Lives in Porto (0.4)",
        "<on file>\n[8 May] Rides a blue bike\n1:56 pm on 9 May, 2023: Lives in Porto\n</on file>",
        "Context: Rides a blue bike; Lives in Porto",
        "{'results': [{'memory': 'Rides a blue bike', 'score': 0.5}, {'memory': 'Lives in Porto'}]}",
    ],
)
def test_recalled_text_is_found_with_its_layout_and_without_its_neighbours(block):
    assert injected(("system", f"Be brief.\n{block}\nNever guess.")) == [block]


def test_a_question_on_the_same_line_is_not_memory():
    text = "Where am I? You know that he Lives in Porto and so on. Answer now."
    assert injected(("user", text)) == ["Lives in Porto"]


def test_the_words_that_a_memory_was_made_from_are_not_memory():
    said = [("user", "Hello. Lives in Porto, that is me."), ("assistant", "Rides a blue bike")]
    assert injected(("system", "- Lives in Porto"), *said, ("user", "Rides a blue bike")) == [
        "- Lives in Porto"
    ]
