"""Assembles the report's sections in reading order, for the text, Markdown and HTML renderers."""

import re

from msgspec import Struct

from memtoll.analyzer.document.blocks import Item, Paragraph, Section
from memtoll.analyzer.render.folding import fold_arms
from memtoll.analyzer.render.sections import (
    answer,
    costs,
    judging,
    outcomes,
    repeats,
    spending,
    stopping,
    toll,
    trust,
    variation,
    verdicts,
)
from memtoll.analyzer.report.model import Report

_TITLE = "Does memory help, and what does it cost?"
_STAND_IN = (
    "Answers in this report came from a stand-in, not from a language model. "
    "The figures say nothing about any real model."
)
_MORE = "With so many cells, the listings above are shortened. The HTML, Markdown and JSON reports have more."
_SHORTENED = Section("brief", "More", (Paragraph(_MORE, aside=True),))
_COMMAND = re.compile(r"""`(memtoll [\w ,=./"-]*)`""")


class Document(Struct, frozen=True):
    title: str
    banners: tuple[Item, ...]
    """Warnings shown above the first section."""
    sections: tuple[Section, ...]
    """Empty sections are left out."""


def compose(report: Report, *, brief: bool = False) -> Document:
    """`brief` shortens the listings that grow with the number of cells."""
    banners = (
        *([Item(_STAND_IN, label="Stand-in model")] if report.stand_in else []),
        *(Item(f.message, label="Damaged tape") for f in report.findings if f.code == trust.TAPE_DAMAGED),
        *(Item(note, label="Note") for note in report.notes),
    )
    sections: tuple[Section, ...] = (
        *([] if any(added.key == "answer" for added in report.sections) else [answer.answer(report)]),
        *(added for added in report.sections if added.leading),
        verdicts.verdicts(report),
        judging.judge_check(report),
        outcomes.success(report),
        outcomes.gains(report, brief),
        stopping.stopping(report),
        repeats.repeats(report, brief),
        variation.contrasts(report),
        variation.strata(report, brief),
        costs.cost(report, brief),
        toll.toll(report),
        costs.prompts(report),
        spending.writing(report, brief),
        spending.build(report, brief),
        costs.task_costs(report),
        spending.spending(report),
        *(added for added in report.sections if not added.leading),
        trust.audit(report),
        trust.method(report),
    )
    if brief:
        sections = (*fold_arms(sections, report.cells), _SHORTENED)
    return Document(report.title or _TITLE, banners, tuple(part for part in sections if part.blocks))


def split_commands(text: str) -> list[str]:
    """Split text into prose (even indexes) and `memtoll` commands (odd ones), without their backticks."""
    return _COMMAND.split(text)
