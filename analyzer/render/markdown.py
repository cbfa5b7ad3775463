"""The report as GitHub-flavoured Markdown, in which no name becomes a link, an image, HTML or a formula."""

import re
from collections.abc import Iterable

from memtoll.analyzer.document.blocks import Block, Bullets, Item, Paragraph
from memtoll.analyzer.render.compose import Document, split_commands
from memtoll.proxy.common.text import one_line

_MARKUP = re.compile(
    r"""[\\`*\[\]|~$#@]
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore inside a word is harmless
    | :(?=//|[\w+-]+:) | (?<=www)\.  # bare links and emoji
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?=\s|-|$)")


def render_markdown(document: Document) -> str:
    parts = [f"# {_escape(document.title)}", *(f"> {_labelled(banner)}" for banner in document.banners)]
    for section in document.sections:
        parts += [f"## {_escape(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _escape(text: str) -> str:
    pieces = split_commands(one_line(text).strip())
    pieces[1::2] = [f"`{command}`" for command in pieces[1::2]]
    pieces[::2] = [
        _MARKUP.sub(r"\\\g<0>", piece).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        for piece in pieces[::2]
    ]
    return "".join(pieces)


def _line(text: str) -> str:
    """Escape text that starts a line, so that it cannot be read as a list item either."""
    return _LIST_MARKER.sub(r"\1\\\2", _escape(text))


def _labelled(item: Item) -> str:
    return f"**{_escape(item.label)}:** {_escape(item.text)}" if item.label else _line(item.text)


def _block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return _line(block.text)
    if isinstance(block, Bullets):
        return "\n".join(
            "\n".join([f"- {_labelled(item)}", *(f"  - {_line(detail)}" for detail in item.details)])
            for item in block.items
        )
    lines = [
        *([f"{_line(block.caption)}:", ""] if block.caption else []),
        _row(_escape(column.title) for column in block.columns),
        _row("--:" if column.numeric else "---" for column in block.columns),
        *(_row(map(_escape, row)) for row in block.rows),
    ]
    return "\n".join(lines)


def _row(entries: Iterable[str]) -> str:
    return f"| {' | '.join(entries)} |"
