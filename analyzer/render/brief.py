"""The answer alone. As text it fits one screen, whatever the number of arms, and says what it leaves out."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from rich.cells import cell_len

from memtoll.analyzer.document.blocks import Paragraph, Section
from memtoll.analyzer.document.numbers import counted
from memtoll.analyzer.render.compose import Document, banners_of, title_of
from memtoll.analyzer.render.sections.answer import ANSWER, answer
from memtoll.analyzer.render.text import banner_text, block_lines
from memtoll.analyzer.report.model import Report

LINES, COLUMNS = 25, 80
_MOST_ARMS = 16
_FEWEST_ARMS = 3


def compose_brief(
    report: Report, more: str = "", most_arms: int = _MOST_ARMS, remarks: bool = True
) -> Document:
    """The answer, and the first paragraph of each section that a study or an ablation puts next to it."""
    remarks = remarks and bool(report.learning or not report.comparisons)
    own = answer(report, most_arms, remarks=remarks, more=more)
    added = [
        part.blocks[0] for part in report.sections if part.leading and part.blocks and part.key != ANSWER
    ]
    return Document(
        title_of(report), banners_of(report), (Section(ANSWER, own.title, (*own.blocks, *added)),)
    )


def render_screen(report: Report, more: str = "", beside: Sequence[str] = ()) -> str:
    """`beside` are the lines that the command prints too, for which room is left."""
    room = max(LINES - sum(math.ceil(cell_len(line) / COLUMNS) or 1 for line in beside), 2)
    for lines in _ever_shorter(report, more):
        if len(lines) <= room:
            break
    else:  # names so long that the words alone overflow
        lines = [*lines[: room - 1], f"… {more}".strip()]
    return "\n".join(lines) + "\n"


def _ever_shorter(report: Report, more: str) -> Iterator[list[str]]:
    """Remarks go first, then blank lines and the title, then the lower arms, then the later notes."""
    notes = len(banners_of(report))
    yield _lines(compose_brief(report, more), notes)
    plain = compose_brief(report, more, remarks=False)
    yield _lines(plain, notes)
    yield _lines(plain, notes, spaced=False)
    if len(report.arms) <= _MOST_ARMS:
        yield _lines(replace(plain, title=""), notes)
        yield list(filter(None, _lines(replace(plain, title=""), notes)))
    for arms in range(min(len(report.arms), _MOST_ARMS), _FEWEST_ARMS, -1):
        yield _lines(compose_brief(report, more, arms, remarks=False), notes)
    for arms in (_FEWEST_ARMS, 1):
        document = compose_brief(report, more, arms, remarks=False)
        for kept in range(notes, min(notes, 1) - 1, -1):
            yield _lines(document, kept)


def _lines(document: Document, most_banners: int, *, spaced: bool = True) -> list[str]:
    banners = [banner_text(banner) for banner in document.banners[:most_banners]]
    if hidden := len(document.banners) - len(banners):
        banners.append(f"The whole report has {counted(hidden, 'more note')}.")
    head = [Paragraph(text) for text in (document.title, " ".join(banners)) if text]
    opening, *others = document.sections[0].blocks
    groups = (head, [opening], others) if spaced else (head, [opening, *others])
    parts = ([line for block in group for line in block_lines(block, COLUMNS)] for group in groups)
    return [line for part in parts if part for line in ("", *part)][1:]
