"""Ranges of a message's text, and where in it an agent has put what its memory returned."""

import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

# What an agent writes before a memory on its line: a bullet, a number, a date, a tag or a short label.
_LEAD = re.compile(r"\W*(\d+\W+)?(\[[^\]]*\]\W*|<[^>]*>|[^.?!]{1,60}:\W*)?")
# And after it: punctuation, a closing tag, or a note in brackets such as its score.
_TRAIL = re.compile(r"\s*(\([^)]*\)|\[[^\]]*\]|</[^>]*>)?\W*")
_LONGEST_DECORATION = 160
_HEADING = re.compile(r"^(?:(?P<tag><[\w -]+>)|#+ .{1,80}|.{1,120}:\**|\*\*.{1,80}\*\*) *\n\Z", re.MULTILINE)
_QUOTES = ("'", '"')


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap or touch made one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def overlaps(span: Span, others: Iterable[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)


def recalled_spans(text: str, recalled: Iterable[str]) -> list[Span]:
    """The recalled texts with their bullets and labels, and the heading directly above each run of them."""
    runs: list[Span] = []
    for start, end in merged(_decorated(text, *span) for each in recalled for span in _places(text, each)):
        if runs and not any(map(str.isalnum, text[runs[-1][1] : start])):
            start = runs.pop()[0]
        runs.append((start, end))
    return merged(_with_heading(text, *run) for run in runs)


def _places(text: str, wanted: str) -> Iterator[Span]:
    start = text.find(wanted) if wanted else -1
    while start >= 0:
        yield start, start + len(wanted)
        start = text.find(wanted, start + len(wanted))


def _decorated(text: str, start: int, end: int) -> Span:
    line_start = text.rfind("\n", 0, start) + 1
    line_end = len(text) if (found := text.find("\n", end)) < 0 else found
    before, after = text[line_start:start], text[end:line_end]
    if before.endswith(_QUOTES) and after.startswith(_QUOTES):  # the library's result, printed as data
        opening, closing = re.search(r"[\[{]", before), max(after.rfind("}"), after.rfind("]"))
        if opening and closing >= 0:
            start, end = line_start + opening.start(), end + closing + 1
            before, after = text[line_start:start], text[end:line_end]
    return (
        line_start if len(before) <= _LONGEST_DECORATION and _LEAD.fullmatch(before) else start,
        line_end if len(after) <= _LONGEST_DECORATION and _TRAIL.fullmatch(after) else end,
    )


def _with_heading(text: str, start: int, end: int) -> Span:
    heading = _HEADING.search(text, max(start - _LONGEST_DECORATION, 0), start)
    if heading is None:
        return start, end
    if tag := heading["tag"]:
        closing = f"\n</{tag[1:]}"
        end += len(closing) if text.startswith(closing, end) else 0
    return heading.start(), end
