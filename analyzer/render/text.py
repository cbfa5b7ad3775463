"""The report for a terminal: plain text, never wider than `WIDTH` columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from memtoll.analyzer.document.blocks import Block, Bullets, Column, Item, Paragraph, TableBlock
from memtoll.analyzer.render.compose import Document
from memtoll.proxy.common.layout import GAP, align_columns, pad
from memtoll.proxy.common.text import one_line

WIDTH = 100
_NARROWEST_TEXT = 14
"""The least width of a text column. A table that would need narrower ones is split in two."""
_WIDEST_FIGURE = 40
_WIDEST_LABEL = 16
_WORD = re.compile(r"\S+(?: /(?= ))?")
"""The slash of a share stays with its first term."""


def render_text(document: Document) -> str:
    parts = [_heading(document.title, "=")]
    parts += [_wrap(banner_text(banner)) for banner in document.banners]
    for section in document.sections:
        first, *others = map(block_lines, section.blocks)
        # The answer follows the title's question directly.
        parts += [first if section.key == "answer" else ["", *_heading(section.title, "-"), *first], *others]
    return "\n\n".join("\n".join(lines) for lines in parts) + "\n"


def banner_text(banner: Item) -> str:
    return f"{banner.label.upper()}: {banner.text}"


def _heading(title: str, rule: str) -> list[str]:
    lines = _wrap(title)
    return [*lines, rule * max(map(cell_len, lines))]


def _wrap(text: str, width: int = WIDTH) -> list[str]:
    """Break at spaces, and inside a word only if it is wider than a line, as Japanese text often is."""
    text = one_line(text)
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for word in _WORD.findall(text):
        joined = f"{lines[-1]} {word}" if lines[-1] else word
        if cell_len(joined) <= width:
            lines[-1] = joined
        elif cell_len(word) <= width:
            lines.append(word)
        else:
            lines[-1:] = [piece.strip() for piece in chop_cells(joined, width)]
    return lines


def _hanging(lead: str, text: str, width: int) -> list[str]:
    indent = cell_len(lead)
    first, *others = _wrap(text, width - indent)
    return [(lead + first).rstrip(), *(" " * indent + line for line in others)]


def block_lines(block: Block, width: int = WIDTH) -> list[str]:
    if isinstance(block, Paragraph):
        return _wrap(block.text, width)
    if isinstance(block, Bullets):
        label_width = max((cell_len(one_line(item.label)) for item in block.items), default=0)
        return [line for item in block.items for line in _item(item, label_width, width)]
    return [*(_wrap(f"{block.caption}:", width) if block.caption else []), *_table(block, width)]


def _item(item: Item, label_width: int, width: int) -> Iterator[str]:
    if 0 < label_width <= _WIDEST_LABEL:
        lead, text = pad(one_line(item.label), label_width) + GAP, item.text
    else:
        lead, text = "- ", f"{item.label}: {item.text}" if item.label else item.text
    yield from _hanging(lead, text, width)
    for detail in item.details:
        yield from _hanging(" " * cell_len(lead) + "- ", detail, width)


def _table(table: TableBlock, width: int) -> Iterator[str]:
    """Wrap titles, then entries. A table still too wide is split, and each part repeats the first column."""
    sizes = [_sizes(column, [row[index] for row in table.rows]) for index, column in enumerate(table.columns)]
    if _span([size.least for size in sizes]) > width:  # squeezing the names would not save a part
        sizes[0] = sizes[0]._replace(least=min(sizes[0].whole_entries, _WIDEST_FIGURE))
    parts = [[0]]
    for index in range(1, len(sizes)):
        if _span([sizes[i].least for i in (*parts[-1], index)]) > width:
            parts.append([0])
        parts[-1].append(index)
    for number, part in enumerate(parts):
        widths, *roomier, unwrapped = map(list, zip(*(sizes[index] for index in part), strict=True))
        for wanted in [unwrapped] if _span(unwrapped) <= width else roomier:
            _grow(widths, wanted, width)
        right = [table.columns[index].numeric for index in part]
        if number:
            yield ""
        yield from _row([table.columns[index].title for index in part], widths, right, at_bottom=True)
        for row in table.rows:
            yield from _row([row[index] for index in part], widths, right)


class _Sizes(NamedTuple):
    """The widths that a column could take, from the narrowest to the widest."""

    least: int
    whole_entries: int
    two_line_title: int
    unwrapped: int


def _sizes(column: Column, entries: Sequence[str]) -> _Sizes:
    title = one_line(column.title)
    words = _WORD.findall(title)
    whole = max([1, *(cell_len(one_line(text)) for text in (*words, *entries))])
    halves = (max(cell_len(" ".join(words[:at])), cell_len(" ".join(words[at:]))) for at in range(len(words)))
    least = min(whole, _WIDEST_FIGURE if column.numeric else _NARROWEST_TEXT)
    return _Sizes(least, whole, max(whole, min(halves, default=0)), max(whole, cell_len(title)))


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def _grow(widths: list[int], wanted: Sequence[int], room: int) -> None:
    """Share out the spare room, always to the narrowest column that still wants some."""
    for _ in range(room - _span(widths)):
        if short := [index for index, width in enumerate(widths) if width < wanted[index]]:
            widths[min(short, key=widths.__getitem__)] += 1


def _row(
    entries: Sequence[str], widths: Sequence[int], right: Sequence[bool], at_bottom: bool = False
) -> list[str]:
    step = -1 if at_bottom else 1
    wrapped = [_wrap(entry, width)[::step] for entry, width in zip(entries, widths, strict=True)]
    return align_columns(list(zip_longest(*wrapped, fillvalue="")), right, widths)[::step]
