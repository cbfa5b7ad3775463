"""The wording of each section. A function here gives a `Section`, with no blocks if it has nothing to say."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from memtoll.analyzer.document.blocks import Block, Bullets, Column, Item, Paragraph, Section, TableBlock
from memtoll.analyzer.document.numbers import ABSENT

OptionalText = str | Literal[False] | None
"""A sentence or a table's entry. None and False are left out, so one can write `condition and text`."""


def section(key: str, title: str, *blocks: Block | None) -> Section:
    return Section(key, title, tuple(filter(None, blocks)))


def table(
    rows: Sequence[Mapping[str, OptionalText]], words: Iterable[str] = (), caption: str = ""
) -> TableBlock | None:
    """Each row maps titles to entries. The first has every title; a column with no entry is left out.

    The first column and those in `words` hold text, and the others figures.
    """
    if not rows:
        return None
    first, *others = rows[0]
    titles = [first, *(title for title in others if any(row.get(title) for row in rows))]
    textual = {first, *words}
    return TableBlock(
        tuple(Column(title, numeric=title not in textual) for title in titles),
        tuple(tuple(row.get(title) or ABSENT for title in titles) for row in rows),
        caption,
    )


def paragraph(*sentences: OptionalText) -> Paragraph | None:
    text = " ".join(sentence for sentence in sentences if sentence)
    return Paragraph(text) if text else None


def aside(*sentences: OptionalText) -> Paragraph | None:
    block = paragraph(*sentences)
    return block and Paragraph(block.text, aside=True)


def bullets(items: Iterable[Item]) -> Bullets | None:
    return Bullets(listed) if (listed := tuple(items)) else None
