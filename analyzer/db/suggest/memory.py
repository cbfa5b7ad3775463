"""Markers and memory tools that the recorded prompts seem to hold, and that nothing has marked."""

import re
from collections import defaultdict

from duckdb import DuckDBPyConnection

from memtoll.proxy.rules.model import InjectedRule, MemoryToolRule
from memtoll.proxy.wire.messages import defined_tools, message

_ABOUT_MEMORY = re.compile(
    r"memor|remember|recall|notes|playbook|facts|lessons|experience|know about|earlier|previous|profile",
    re.IGNORECASE,
)
_HEADING = re.compile(r"<(?P<tag>[\w-]+)>|^(?:#+ .{1,80}|[^\W\d].{1,80}:)(?=\n)", re.MULTILINE)
_LIST_ITEM = re.compile(r"[-*•\[]|\d")
_MEMORY_TOOL = re.compile(r"memor|remember|recall|forget|archival", re.IGNORECASE)
_UNMARKED = """
SELECT text FROM messages
WHERE list_contains($roles, role) AND message_id IN (
    SELECT unnest(message_ids) FROM tape_calls SEMI JOIN calls USING (call_id)
    WHERE NOT is_memory AND coalesce({marked}, 0) = 0
)
ORDER BY message_id
LIMIT 5000
"""


def _unmarked(db: DuckDBPyConnection, marked: str, *roles: str) -> list[str]:
    rows = db.execute(_UNMARKED.format(marked=marked), {"roles": list(roles)}).fetchall()
    return [text for (text,) in rows]


def likely_markers(db: DuckDBPyConnection) -> list[InjectedRule]:
    """Headings that speak of memory, over text that differs from prompt to prompt."""
    below: defaultdict[tuple[str, str | None], list[str]] = defaultdict(list)
    for text in _unmarked(db, "injected_tokens", "system", "user"):
        for heading in _HEADING.finditer(text):
            if _ABOUT_MEMORY.search(heading[0]):
                below[heading[0], heading["tag"]].append(text[heading.end() :])
    markers = []
    for (start, tag), rests in sorted(below.items(), key=lambda item: item[0][0]):
        end = f"</{tag}>" if tag else "\n\n" if _is_followed_by_prose(rests) else None
        blocks = {rest.partition(end)[0] if end else rest for rest in rests if not tag or f"</{tag}>" in rest}
        if len(blocks) > 1:
            markers.append(InjectedRule(start=start, end=end))
    return markers


def _is_followed_by_prose(rests: list[str]) -> bool:
    """Whether the block's first blank line mostly leads to something other than more of its items."""
    following = (rest.partition("\n\n")[2].lstrip() for rest in rests)
    return 2 * sum(bool(text) and not _LIST_ITEM.match(text) for text in following) > len(rests)


def likely_tools(db: DuckDBPyConnection) -> list[MemoryToolRule]:
    offered = (defined_tools(message("tools", text)) for text in _unmarked(db, "memory_tool_tokens", "tools"))
    names = {name for tools in offered for name, _ in tools if _MEMORY_TOOL.search(name)}
    return [MemoryToolRule(name=name) for name in sorted(names)]
