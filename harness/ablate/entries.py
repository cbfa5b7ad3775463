"""Splitting injected text into entries: the bullets, lines or list items that a memory returned."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memtoll.proxy.rules.model import InjectedRule
from memtoll.proxy.rules.parts import MemoryParts
from memtoll.proxy.rules.spans import Span, merged
from memtoll.proxy.wire.edit import Edits, Replacement
from memtoll.proxy.wire.types import Message

_LINE = re.compile(r"\S.*\S|\S")
_BULLET = re.compile(r"([-*•+]|\d{1,4}[.)]|\[\d{1,4}\])\s+")
_HEADING = re.compile(r"</?[\w -]+>|#+ .*|.{0,120}:\**|\*\*.*\*\*|\W+")
_SCORE = re.compile(r"\s*[(\[](score|relevance|similarity|distance)\W+[\d.]+[)\]]$", re.IGNORECASE)
_TEXT_KEYS = ("memory", "fact", "text", "content", "value")


@dataclass(frozen=True)
class Entry:
    text: str
    """What it says, less its bullet and its score, so that it is the same in every prompt."""
    place: int
    """Of its message in the request."""
    span: Span
    """What a placebo replaces."""
    extent: Span
    """What leaving it out removes: with its bullet, or the comma after it."""
    written: str
    """The text at `span`."""
    is_data: bool = False
    """It is an item of a list in JSON, or as Python prints one."""


def split_entries(
    messages: Sequence[Message], parts: MemoryParts, markers: Sequence[InjectedRule]
) -> tuple[Entry, ...]:
    found: list[Entry] = []
    for place, spans in parts.spans.items():
        text = messages[place].text
        if place in parts.whole and messages[place].role != "tool":  # a session's earlier message
            if text.strip():
                found.append(Entry(text.strip(), place, (0, len(text)), (0, len(text)), text))
            continue
        for span in spans:
            for inner in _between_markers(text, span, markers):
                found += _items(text, place, inner) or _lines(text, place, inner)
    return tuple(found)


def leaving_out(entries: Sequence[Entry], text: str) -> Edits:
    """The edits that remove every copy of one entry."""
    extents: dict[int, list[Span]] = {}
    for entry in entries:
        if entry.text == text:
            extents.setdefault(entry.place, []).append(entry.extent)
    texts: dict[int, list[Replacement]] = {}
    for place, spans in extents.items():
        items = [entry for entry in entries if entry.place == place and entry.is_data]
        commas = {item.extent[1]: item.span[1] for item in items}
        list_ends = {item.span[1] for item in items if item.span[1] == item.extent[1]}
        # Where the end of a list goes, so does the comma before it.
        texts[place] = [
            Replacement(commas.get(start, start) if end in list_ends else start, end)
            for start, end in merged(spans)
        ]
    return Edits(texts=texts)


def _between_markers(text: str, span: Span, markers: Sequence[InjectedRule]) -> Iterator[Span]:
    """Marked ranges that touch have been made one, so a span may hold several."""
    start, end = span
    while start < end:
        marker = next((each for each in markers if text.startswith(each.start, start)), None)
        if marker is None:
            yield start, end
            return
        start += len(marker.start)
        close = text.find(marker.end, start, end) if marker.end else -1
        yield start, end if close < 0 else close
        start = end if close < 0 else close + len(marker.end or "")


def _lines(text: str, place: int, span: Span) -> list[Entry]:
    """An entry is a line, with those that are indented below it."""
    extents: list[Span] = []
    depth: int | None = None
    for line in _LINE.finditer(text, *span):
        before = text[text.rfind("\n", 0, line.start()) + 1 : line.start()]
        if depth is not None and len(before) > depth:
            extents[-1] = (extents[-1][0], line.end())
        elif _HEADING.fullmatch(line[0]) and not _BULLET.match(line[0]):
            depth = None
        else:
            extents.append(line.span())
            depth = len(before)
    entries = []
    for start, end in extents:
        bullet = _BULLET.match(text, start, end)
        first = bullet.end() if bullet else start
        written = text[first:end]
        entries.append(Entry(_SCORE.sub("", written), place, (first, end), (start, end), written))
    return entries


def _items(text: str, place: int, span: Span) -> list[Entry]:
    """The outermost list's items, if the text is data. Python's parser reads JSON too, and gives places."""
    opening = re.compile(r"[\[{]").search(text, *span)
    if opening is None:
        return []
    lead = text[span[0] : opening.start()].strip()
    if lead and not _HEADING.fullmatch(lead):
        return []
    start, end = opening.start(), max(text.rfind(mark, *span) for mark in "]}") + 1
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text[start:end], mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    lists = [node.elts for node in ast.walk(tree) if isinstance(node, ast.List) and _holds_memories(node)]
    outermost = next(iter(lists), [])
    lines = text[start:end].encode().splitlines(keepends=True)

    def offset(line: int | None, column: int | None) -> int:
        assert line is not None
        return start + len((b"".join(lines[: line - 1]) + lines[line - 1][:column]).decode())

    spans = [(offset(n.lineno, n.col_offset), offset(n.end_lineno, n.end_col_offset)) for n in outermost]
    entries = []
    for index, (node, (first, last)) in enumerate(zip(outermost, spans, strict=True)):
        extent = (first, spans[index + 1][0] if index + 1 < len(spans) else last)
        written = text[first:last]
        entries.append(Entry(_said(node) or written, place, (first, last), extent, written, is_data=True))
    return entries


def _holds_memories(node: ast.List) -> bool:
    return bool(node.elts) and all(isinstance(item, ast.Dict) or _said(item) for item in node.elts)


def _said(node: ast.expr) -> str | None:
    """An item's own words, without the ids and scores beside them."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        # JSON writes an emoji as two escapes, which Python's parser does not join.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(node, ast.Dict):
        values = {_said(key): value for key, value in zip(node.keys, node.values, strict=True) if key}
        return next((said for key in _TEXT_KEYS if key in values and (said := _said(values[key]))), None)
    return None
