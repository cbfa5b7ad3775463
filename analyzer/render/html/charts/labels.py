"""Fitting names into a chart so that no two look alike. No font is at hand, so widths are estimates."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from memtoll.proxy.common.text import one_line

FONT_SIZE = 12
LINE_HEIGHT = 15

_WORDS = re.compile(r"[^ _/-]*[ _/-]|[^ _/-]+")


def label(text: str) -> str:
    """Put text on one line, and replace the characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))


def width_of(text: str) -> float:
    return FONT_SIZE * sum(map(_ems, text))


def _ems(character: str) -> float:
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%…":
        return 1
    if character in " .,:;'|!()[]/-fijltrI":
        return 0.32
    return 0.72 if character.isupper() else 0.57


def _fitting(text: str, width: float) -> str:
    """As much of its start as fits."""
    for place, character in enumerate(text):
        if (width := width - width_of(character)) < 0:
            return text[: max(place, 1)]
    return text


def wrapped(text: str, width: float) -> list[str]:
    lines = [""]
    for word in _WORDS.findall(text):
        if width_of(lines[-1] + word.rstrip()) > width >= width_of(word.rstrip()):
            lines.append("")
        lines[-1] += word
        while (head := _fitting(lines[-1], width)) != lines[-1] and lines[-1][len(head) :].strip():
            lines[-1:] = [head, lines[-1][len(head) :]]
    return [line.strip() for line in lines]


def fitted(names: Iterable[str], width: float, most_lines: int = 3) -> dict[str, list[str]]:
    """Each name's lines. One that needs too many keeps its start, its end and what sets it apart."""
    whole = {name: label(name) for name in names}
    room = width * (most_lines - 0.5 if most_lines > 1 else 1)
    short = {
        name: text if len(wrapped(text, width)) <= most_lines else _cut(text, room)
        for name, text in whole.items()
    }
    for alike in [text for text, times in Counter(short.values()).items() if times > 1]:
        group = [name for name, text in short.items() if text == alike]
        parting = shared_start(*(whole[name] for name in group))
        for name in group:
            start = _fitting(whole[name], room / 4)
            short[name] = f"{start}…{_cut(whole[name][max(parting - 3, 0) :], room * 0.6)}"
    times, seen = Counter(short.values()), Counter[str]()
    for name, text in short.items():
        if times[text] > 1:
            seen[text] += 1
            short[name] = f"{text} #{seen[text]}"
    return {name: wrapped(text, width) if most_lines > 1 else [text] for name, text in short.items()}


def shared_start(*sequences: Sequence[object]) -> int:
    """How many items they all begin with."""
    partings = (place for place, items in enumerate(zip(*sequences, strict=False)) if len(set(items)) > 1)
    return next(partings, min(map(len, sequences)))


def _cut(text: str, width: float) -> str:
    if width_of(text) <= width:
        return text
    half = (width - width_of("…")) / 2
    return f"{_fitting(text, half)}…{_fitting(text[::-1], half)[::-1]}"
