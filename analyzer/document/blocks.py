"""Sentences and tables that every form of the report can show.

All strings are plain text. Each form escapes them, so names and model output may be put in as they are.
"""

from msgspec import Struct


class Paragraph(Struct, frozen=True, tag="paragraph"):
    text: str
    aside: bool = False
    """A note on method or terms, which a form may set in smaller or dimmer type."""


class Item(Struct, frozen=True):
    text: str
    details: tuple[str, ...] = ()
    """Lines set under the item."""
    label: str = ""
    """A word or two that stands out before the text, such as a verdict or a severity."""


class Bullets(Struct, frozen=True, tag="bullets"):
    items: tuple[Item, ...]


class Column(Struct, frozen=True):
    title: str
    numeric: bool = False
    """Aligned to the right, and never broken across lines."""


class TableBlock(Struct, frozen=True, tag="table"):
    columns: tuple[Column, ...]
    rows: tuple[tuple[str, ...], ...]
    caption: str = ""


Block = Paragraph | Bullets | TableBlock


class Section(Struct, frozen=True):
    key: str
    """A stable name such as `claims`, fit for an HTML id."""
    title: str
    blocks: tuple[Block, ...]
    leading: bool = False
    """Shown straight after the answer. Other added sections come after the figures, before the audit."""
