"""Starter rules for untagged calls: one for each group of calls with the same stack and prompt template."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tomli_w
from duckdb import DuckDBPyConnection
from msgspec.structs import asdict

from memtoll.proxy.common.text import counted, one_line, printable
from memtoll.proxy.rules.model import PurposeRule
from memtoll.proxy.rules.purposes import JUDGE, MEMORY_PURPOSES, TASK

_WORD = re.compile(r"\s*\S+")
_NUMBER = re.compile(r"\d+")
_MAX_WORDS = 12
# A template's next word is the same in many calls. Text that was filled in differs from call to call.
_LEAST_SHARE = 0.1
_LEAST_COVER = 0.8
_GUESSES = {
    "reflection": "reflect|critique",
    "curation": "curat|consolidat",
    JUDGE: "judge|grade",
    "compression": "compress|summar|compact",
    "retrieval": "retriev|recall|search|utilize",
    "extraction": "extract|induc|distil|memori[sz]e",
}
_UNTAGGED = """
WITH untagged AS (
    SELECT
        call_id, site, api, unnest(message_ids) AS message_id, generate_subscripts(message_ids, 1) AS position
    FROM (SELECT * REPLACE (coalesce(nullif(message_ids, []), [NULL]) AS message_ids) FROM calls)
    WHERE is_model_call AND purpose_source IS NULL AND is_original
), openings AS (
    SELECT
        any_value(site) AS site,
        any_value(api) = 'embeddings' AS embeds,
        coalesce(bool_or(role = 'tools'), false) AS tools,
        coalesce(arg_min(left(text, 300), position) FILTER (role IN ('system', 'user')), '') AS opening
    FROM untagged LEFT JOIN messages USING (message_id)
    GROUP BY call_id
)
SELECT site, embeds, tools, opening, count(*) FROM openings GROUP BY ALL ORDER BY ALL
"""

Stack = tuple[str, ...]
Words = tuple[str, ...]


@dataclass(frozen=True)
class CallGroup:
    stack: Stack
    embeds: bool
    tools: bool
    template: str
    """How the prompts begin, with 0 for every number."""
    calls: int


def _templates(openings: Counter[Words], depth: int = 0) -> Iterator[tuple[str, int]]:
    """Each template and its number of calls. A template comes before any shorter one that it begins with."""
    branches: defaultdict[str, Counter[Words]] = defaultdict(Counter)
    for words, calls in openings.items():
        if depth < len(words):
            branches[words[depth]][words] = calls
    left = openings.total()
    common = [
        branch for branch in branches.values() if branch.total() >= min(left, max(2, _LEAST_SHARE * left))
    ]
    if sum(branch.total() for branch in common) >= _LEAST_COVER * left:
        for branch in common:
            yield from _templates(branch, depth + 1)
            left -= branch.total()
    if left:
        yield "".join(next(iter(openings))[:depth]), left


def untagged_groups(db: DuckDBPyConnection) -> list[CallGroup]:
    kinds: defaultdict[tuple[Stack, bool, bool], Counter[Words]] = defaultdict(Counter)
    for site, embeds, tools, opening, calls in db.sql(_UNTAGGED).fetchall():
        # Embedded text has no template, and calls that offer tools are turns of one kind of conversation.
        words = () if embeds or tools else tuple(_WORD.findall(_NUMBER.sub("0", opening))[:_MAX_WORDS])
        kinds[tuple(filter(None, site or ())), embeds, tools][words] += calls
    return [CallGroup(*kind, *found) for kind, openings in kinds.items() for found in _templates(openings)]


def tagged_frames(db: DuckDBPyConnection) -> set[str]:
    """The frames of calls that a rule has tagged, which a new rule should leave alone."""
    rows = db.sql("SELECT DISTINCT unnest(site) FROM calls WHERE purpose_source = 'rule'").fetchall()
    return {frame for (frame,) in rows}


def _distinguishing_frames(stacks: set[Stack], taken: set[str]) -> Iterator[tuple[Stack, str | None]]:
    """Each stack with its innermost frame that no later stack has, since the first matching rule wins."""
    waiting = sorted(stacks - {()}, key=lambda stack: (-len(stack), stack))
    done: set[str] = set()
    while waiting:
        stack = waiting.pop(0)
        later = {frame for other in waiting for frame in other}
        yield stack, min(stack, key=lambda frame: (frame in later, frame in taken, frame in done))
        done.update(stack)
    if () in stacks:
        yield (), None


def _guess(group: CallGroup, frame: str | None, is_largest: bool) -> str:
    if group.tools:
        return TASK
    function = (frame or "").rpartition(":")[2]
    for clue in (function, group.template):
        for purpose, words in _GUESSES.items():
            if re.search(words, clue, re.IGNORECASE):
                return purpose
    return "retrieval" if group.embeds else TASK if is_largest else "other"


def suggest(groups: Sequence[CallGroup], taken: set[str]) -> list[tuple[CallGroup, PurposeRule]]:
    """A rule for each group, in the order in which they must be tried."""
    largest = max(groups, key=lambda group: group.calls)
    suggestions = []
    for stack, frame in _distinguishing_frames({group.stack for group in groups}, taken):
        siblings = [group for group in groups if group.stack == stack]
        for group in sorted(siblings, key=lambda g: (not g.embeds, not g.tools, -len(g.template))):
            by_content = frame is None or len(siblings) > 1
            literal = re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", group.template).replace("0", r"\d+")
            rule = PurposeRule(
                name=_guess(group, frame, group is largest),
                site="".join(c if c.isprintable() else "?" for c in glob.escape(frame or "")) or (),
                path="*[Ee]mbed*" if by_content and group.embeds else None,
                tools=True if by_content and group.tools else None,
                prompt_regex=rf"\A{printable(literal)}" if by_content and literal else None,
            )
            suggestions.append((group, rule))
    return suggestions


def starter_file(suggestions: Sequence[tuple[CallGroup, PurposeRule]]) -> str:
    lines = [
        "# Each name is a guess: check it, then run `memtoll tags apply --rules FILE`.",
        f"# Purposes: {TASK}, {JUDGE}, and for memory {', '.join(MEMORY_PURPOSES)}.",
    ]
    for group, rule in suggestions:
        lines += ["", f"# {counted(group.calls, 'call')}"]
        if group.stack:
            functions = (frame.rpartition(":")[2] for frame in group.stack[:4])
            lines.append(one_line(f"#   from {' < '.join(functions)}"))
        if group.template:
            lines.append(one_line(f"#   beginning: {group.template.strip()}"))
        given = {key: value for key, value in asdict(rule).items() if value}
        lines += ["[[purpose]]", tomli_w.dumps(given).strip()]
    if any(group.stack for group, _ in suggestions):
        lines += [
            "",
            "# For task ids in later runs, name a function on the stack and its local that holds the id.",
            "# [[task]]",
            '# site = "run_task"',
            '# local = "task.id"',
        ]
    return "\n".join(lines) + "\n"
