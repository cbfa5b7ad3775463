"""The wording of each section. A function here gives a `Section`, with no blocks if it has nothing to say."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from memtoll.analyzer.render.numbers import ABSENT
from memtoll.analyzer.report.blocks import Block, Bullets, Column, Item, Paragraph, Section, Table

MOST_NAMES = 10

Entry = str | Literal[False] | None
"""None and False do not apply, so `condition and text` is an entry."""


def section(key: str, title: str, *blocks: Block | None) -> Section:
    return Section(key, title, tuple(filter(None, blocks)))


def table(rows: Sequence[Mapping[str, Entry]], words: Iterable[str] = (), caption: str = "") -> Table | None:
    """Each row maps titles to entries. The first has every title; a column with no entry is left out.

    The first column and those in `words` hold text, and the others figures.
    """
    if not rows:
        return None
    first, *others = rows[0]
    titles = [first, *(title for title in others if any(row.get(title) for row in rows))]
    textual = {first, *words}
    return Table(
        tuple(Column(title, numeric=title not in textual) for title in titles),
        tuple(tuple(row.get(title) or ABSENT for title in titles) for row in rows),
        caption,
    )


def paragraph(*sentences: Entry) -> Paragraph | None:
    text = " ".join(sentence for sentence in sentences if sentence)
    return Paragraph(text) if text else None


def aside(*sentences: Entry) -> Paragraph | None:
    block = paragraph(*sentences)
    return block and Paragraph(block.text, aside=True)


def bullets(items: Iterable[Item]) -> Bullets | None:
    return Bullets(listed) if (listed := tuple(items)) else None


def series(names: Iterable[str], most: int = MOST_NAMES) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    parts = list(names)
    if len(parts) > most:
        parts[most:] = [f"{len(parts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def settings_label(factors: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in factors.items())
