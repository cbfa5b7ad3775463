"""Purpose rules for untagged calls: one for each group of calls with the same stack and prompt template."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from memtoll.proxy.common.text import printable
from memtoll.proxy.rules.model import PurposeRule
from memtoll.proxy.rules.purposes import JUDGE, OTHER, TASK

_FIRST_CLAUSE = re.compile(r"\n|(?<=[.:!?])\s")  # what follows is often filled in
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
    "extraction": "extract|induc|distil|memori[sz]e|(update|write|save|store|add)_?(note|memor)",
}
_KEEPS_MEMORY = re.compile(r"memory (manager|subroutine|agent|system|module)", re.IGNORECASE)
_ANSWERS = re.compile(r"solve|answer|respond|reply", re.IGNORECASE)
_UNTAGGED = """
WITH untagged AS (
    SELECT
        call_id, site, api, purpose_source,
        unnest(message_ids) AS message_id, generate_subscripts(message_ids, 1) AS position
    FROM (SELECT * REPLACE (coalesce(nullif(message_ids, []), [NULL]) AS message_ids) FROM calls)
    WHERE is_model_call AND is_original AND NOT is_memory AND coalesce(purpose_source, 'library') = 'library'
), openings AS (
    SELECT
        any_value(site) AS site,
        any_value(api) = 'embeddings' AS embeds,
        coalesce(bool_or(role = 'tools'), false) AS tools,
        coalesce(bool_or(role = 'system'), false) AS instructs,
        count(*) FILTER (role = 'user') > 1 AND count(*) FILTER (role = 'assistant') > 0 AS converses,
        any_value(purpose_source) IS NULL AS is_untagged,
        coalesce(arg_min(left(text, 300), position) FILTER (role IN ('system', 'user')), '') AS opening
    FROM untagged LEFT JOIN messages USING (message_id)
    GROUP BY call_id
)
SELECT *, count(*) FROM openings GROUP BY ALL ORDER BY ALL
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
    converses: bool = False
    """Some of the calls carry on a conversation with a user."""
    is_untagged: bool = True
    """Otherwise they count as `task`, because a library was recognised."""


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
    """Of the calls with no purpose, and those that are `task` only because a library did not make them."""
    kinds: defaultdict[tuple[Stack, bool, bool], Counter[Words]] = defaultdict(Counter)
    conversing: defaultdict[tuple[Stack, bool, bool], set[str]] = defaultdict(set)
    untagged = set()
    for site, embeds, tools, instructs, converses, is_untagged, text, calls in db.sql(_UNTAGGED).fetchall():
        kind = tuple(filter(None, site or ())), embeds, tools
        opening = _NUMBER.sub("0", _FIRST_CLAUSE.split(text.lstrip(), maxsplit=1)[0])
        # Embedded text has no template. A user's message has one only if it reads as an order to a helper.
        is_template = not embeds and (instructs or (not converses and _clue(opening)))
        kinds[kind][tuple(_WORD.findall(opening)[:_MAX_WORDS]) if is_template else ()] += calls
        if converses:
            conversing[kind].add(opening if is_template else "")
        if is_untagged:
            untagged.add(kind)
    return [
        CallGroup(
            *kind,
            template,
            calls,
            converses=any(each.startswith(template) for each in conversing[kind]),
            is_untagged=kind in untagged,
        )
        for kind, openings in kinds.items()
        for template, calls in _templates(openings)
    ]


def tagged_frames(db: DuckDBPyConnection) -> set[str]:
    """The frames of calls that a rule or a library has tagged, which a new rule should leave alone."""
    query = "SELECT DISTINCT unnest(site) FROM calls WHERE purpose_source = 'rule' OR is_memory"
    rows = db.sql(query).fetchall()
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


def _clue(text: str) -> str | None:
    return next((name for name, words in _GUESSES.items() if re.search(words, text, re.IGNORECASE)), None)


def _guess(group: CallGroup, own_frames: Sequence[str]) -> str:
    """`own_frames` are those that not every group has, innermost first. `task` needs a sign of its own."""
    functions = [frame.rpartition(":")[2] for frame in own_frames]
    for function in functions:
        if purpose := _clue(function):
            return purpose
        if _ANSWERS.search(function):
            break
    if group.embeds and group.is_untagged:
        return "retrieval"
    if group.converses:
        return TASK
    if purpose := _clue(group.template):
        return purpose
    if _KEEPS_MEMORY.search(group.template):
        return "extraction"
    return TASK if functions and _ANSWERS.search(functions[0]) else OTHER


def suggest(groups: Sequence[CallGroup], taken: set[str]) -> list[tuple[CallGroup, PurposeRule]]:
    """A rule for each group, in the order in which they must be tried."""
    stacks = {group.stack for group in groups}
    has_frames = [set(stack) for stack in stacks if stack]
    shared = set.intersection(*has_frames) if len(has_frames) > 1 else set()
    suggestions = []
    for stack, frame in _distinguishing_frames(stacks, taken):
        siblings = [group for group in groups if group.stack == stack]
        for group in sorted(siblings, key=lambda g: (not g.embeds, not g.tools, -len(g.template))):
            by_content = frame is None or len(siblings) > 1
            literal = re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", group.template).replace("0", r"\d+")
            rule = PurposeRule(
                name=_guess(group, [each for each in stack if each not in shared]),
                site="".join(c if c.isprintable() else "?" for c in glob.escape(frame or "")) or (),
                path="*[Ee]mbed*" if by_content and group.embeds else None,
                tools=True if by_content and group.tools else None,
                prompt_regex=rf"\A\s*{printable(literal)}" if by_content and literal else None,
            )
            if group.is_untagged or rule.name not in (TASK, OTHER):
                suggestions.append((group, rule))
    return suggestions
