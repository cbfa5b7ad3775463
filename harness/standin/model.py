"""What the stand-in says. It knows a few instructions by their verbs, and takes all else as a question."""

import functools
import json
import math
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from memtoll.harness.standin.reading import (
    KNOWN_TERMS,
    ParsedLine,
    Statement,
    lines_about,
    read_line,
    read_lines,
    standing_terms,
)
from memtoll.proxy.common.words import mentions, terms

DIMENSIONS = 256
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_LABEL = re.compile(r"^\[[^\]]*\]\s*")
_MEM0_NEWS = re.compile(r"^## New Messages\n(?:user: )?(.*?)\n+## Observation Date", re.DOTALL | re.MULTILINE)
_SHAPE_KEY = re.compile(r'("(?:[^"\\]|\\.)*"): \.\.\.')


def embed(text: str) -> list[float]:
    """A hashed bag of words, of length one."""
    vector = [0.0] * DIMENSIONS
    for term in set(terms(text)):
        vector[zlib.crc32(term.encode()) % DIMENSIONS] += 1
    length = math.hypot(*vector) or 1.0
    return [round(part / length, 6) for part in vector]


def reply(messages: Sequence[str]) -> str:
    prompt = "\n".join(messages)
    skill = _SKILLS.get(messages[0].lstrip().partition(" ")[0].casefold())
    if skill and (_part(prompt, "records") or _part(prompt, "answer")):
        return skill(prompt)
    if news := _MEM0_NEWS.search(messages[-1]):  # mem0 asks what to remember, and is told all of it
        return json.dumps({"memory": [{"text": news[1].strip()}]}, ensure_ascii=False)
    request = _part(prompt, "request") or messages[-1]
    context = _part(prompt, "recalled-memory") or "\n".join(messages[:-1])
    fields = [json.loads(key) for key in _SHAPE_KEY.findall(prompt)]
    if not fields:
        return _look_up(request, context) or "I do not know."
    known = _terms_for(request, context)
    answer = {
        name: known.get(name) if name in KNOWN_TERMS else _look_up(f"{request} {name}", context)
        for name in fields
    }
    return json.dumps(answer, ensure_ascii=False)


def _part(prompt: str, tag: str) -> str:
    found = re.search(rf"<{tag}\b[^>]*>(.*)</{tag}>", prompt, re.DOTALL)
    return found[1].strip() if found else ""


def _terms_for(request: str, context: str) -> dict[str, Any]:
    """The latest value of each term: the request's, else the context's up to any date in the request."""
    asked = read_line(request)
    lines = [line for line in read_lines(context) if not asked.date or line.date <= asked.date]
    lines = [line for line in lines_about(asked.name, lines) if not line.is_one_off]
    return {said.term: said.value for line in [*lines, asked] for said in line.statements}


@functools.lru_cache(maxsize=1 << 13)  # a whole history comes again with each question about it
def _terms_in(sentence: str) -> frozenset[str]:
    return frozenset(terms(sentence))


def _look_up(question: str, context: str) -> str | None:
    """From the last sentence that shares most with the question, the words that follow what they share."""
    asked = {term for term in terms(question) if len(term) > 3 or not term.isascii()}
    sentences = [_LABEL.sub("", sentence) for sentence in _SENTENCE_END.split(context)]
    best = max(reversed(sentences), key=lambda sentence: len(asked & _terms_in(sentence)))
    if not asked.intersection(terms(best)):
        return None
    words = best.rstrip(".。").split()
    shared = [at for at, word in enumerate(words) if asked.intersection(terms(word))]
    rest = " ".join(words[shared[-1] + 1 :] if shared else [])
    return re.sub(r"^(?:(?:is|are|was|now|at|on|in|by|to|the)\s+)+", "", rest) or best


def _restate(firm: str, statements: Mapping[str, Statement]) -> str:
    return f"{firm}: {'; '.join(said.words for said in statements.values())}."


def _facts(lines: list[ParsedLine]) -> list[str]:
    """A line for each firm's standing terms. In text that has none, its lines as they are."""
    firms = standing_terms(lines)
    if any(line.statements for line in lines):
        return [_restate(firm, statements) for firm, statements in firms.items()]
    return list(dict.fromkeys(_LABEL.sub("", line.text) for line in lines))


def _material(prompt: str) -> list[ParsedLine]:
    return read_lines(_part(prompt, "notes")) + read_lines(_part(prompt, "records"))


def _summarise(prompt: str) -> str:
    return "\n".join(_facts(_material(prompt)))


def _extract_lessons(prompt: str) -> str:
    lines = _material(prompt)
    table = _facts(lines) if "table" in prompt.partition("<notes>")[0] else []
    lessons = [_LABEL.sub("", line.text) for line in lines if line.is_lesson]
    return "\n".join(dict.fromkeys(table + lessons)) or "NOTHING"


def _reflect(prompt: str) -> str:
    lines = read_lines(_part(prompt, "records"))
    knows_firms = standing_terms(read_lines(_part(prompt, "notes")))
    return "\n".join(_facts([line for line in lines if line.firm or not knows_firms])) or "NOTHING"


def _curate(prompt: str) -> str:
    entries = {line.firm: line for line in read_lines(_part(prompt, "notes")) if line.firm}
    edits: dict[str, Any] = {"add": [], "replace": {}}
    for insight in read_lines(_part(prompt, "records")):
        if insight.statements and (entry := entries.get(insight.firm)):
            edits["replace"][entry.text.partition(".")[0]] = _facts([entry, insight])[0]
        elif insight.text != "NOTHING":
            edits["add"].append(insight.text)
    return json.dumps(edits, ensure_ascii=False)


def _judge(prompt: str) -> str:
    return json.dumps({"correct": mentions(_part(prompt, "answer"), _part(prompt, "reference"))})


_SKILLS: dict[str, Callable[[str], str]] = {
    "summarise": _summarise,
    "draw": _extract_lessons,
    "reflect": _reflect,
    "curate": _curate,
    "judge": _judge,
}
