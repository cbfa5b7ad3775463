"""The prompt files, filling them in, and the marks that tell memory from the rest of a prompt.

Invariant: the marks reach a model only where `task_prompt` puts them, whatever the user's text holds.
"""

import json
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from memtoll.analyzer.tables import read_text
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import escape_surrogates

MEMORY_START = "<recalled-memory>"
MEMORY_END = "</recalled-memory>"
CUT = "[memory cut to fit the context budget]"

RULES = f"""\
truncation_markers = [{json.dumps(CUT)}]

[[injected]]
start = {json.dumps(MEMORY_START)}
end = {json.dumps(MEMORY_END)}
"""

_BUILDING = (("records", "notes"), ())
SLOTS = {
    "task": (("request", "memory"), ("instructions", "date", "shape")),
    "summary": _BUILDING,
    "experience-cautious": _BUILDING,
    "experience-table": _BUILDING,
    "reflection": (("records",), ("notes",)),
    "curation": _BUILDING,
    "judge": (("answer",), ("request", "field", "expected")),
}
"""Each prompt, the slots that it must have, and those that it may have."""
PLAIN_TASK = "task-plain"
"""Our task prompt for answers in plain words."""
_MAY_DECLINE = 'If you cannot tell, say "I do not know".\n'
"""Added to it only where that can be right, since a small model then says little else."""

_SLOT = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def default_text(name: str) -> str:
    return (resources.files(__package__) / f"{name}.txt").read_text(encoding="utf-8")


def load_prompts(files: Mapping[str, Path], plain: bool = False, may_decline: bool = False) -> dict[str, str]:
    """Every prompt by name: the user's file where there is one, else ours. `plain` asks for no JSON."""
    prompts = {name: default_text(name) for name in SLOTS}
    for name, path in files.items():
        if name not in SLOTS:
            hint = did_you_mean(name, SLOTS) or f" The prompts are {', '.join(SLOTS)}."
            raise InputError(f"There is no prompt called {name!r} for {path} to replace.{hint}")
        prompts[name] = read_text(path)
        _check_slots(name, prompts[name], path)
    if plain and prompts["task"] in (default_text("task"), default_text(PLAIN_TASK)):
        prompts["task"] = default_text(PLAIN_TASK) + (_MAY_DECLINE if may_decline else "")
    elif plain and "shape" in _SLOT.findall(prompts["task"]):
        raise InputError(
            f'{files["task"]} asks for JSON in the slot {{{{shape}}}}, and the study says answers = "plain". '
            "Remove one of the two."
        )
    return prompts


def _check_slots(name: str, text: str, path: Path) -> None:
    required, optional = SLOTS[name]
    used = _SLOT.findall(text)
    for slot in used:
        if slot not in required + optional:
            known = ", ".join("{{" + known + "}}" for known in required + optional)
            raise InputError(
                f"{path} has the unknown slot {{{{{slot}}}}}. The {name} prompt may use {known}."
            )
    for slot in required:
        if slot not in used:
            raise InputError(f"{path} lacks the slot {{{{{slot}}}}}, which the {name} prompt needs. Add it.")
    if used.count("memory") > 1:
        raise InputError(f"{path} has the slot {{{{memory}}}} more than once. Keep one.")


def escape_markers(text: str) -> str:
    """The user's text with any of our marks put in round brackets, where no rule finds it."""
    for mark in (MEMORY_START, MEMORY_END, CUT):
        text = text.replace(mark, f"({mark[1:-1]})")
    return escape_surrogates(text)


def fill(template: str, **values: str) -> str:
    """One pass, so that braces in a value stay as they are."""
    return _SLOT.sub(lambda slot: values[slot[1]], template)


def task_prompt(template: str, memory: str, cut: bool, **values: str) -> str:
    """The prompt with its memory marked. With no memory there is no mark, and it equals the baseline's."""
    slot = next(slot for slot in _SLOT.finditer(template) if slot[1] == "memory")
    before, after = fill(template[: slot.start()], **values), fill(template[slot.end() :], **values)
    lines = [line for line in (escape_markers(memory), CUT if cut else "") if line]
    if not lines:
        return escape_markers(before.rstrip("\n") + after).strip()
    return (
        escape_markers(before) + "\n".join([MEMORY_START, *lines, MEMORY_END]) + escape_markers(after)
    ).strip()
