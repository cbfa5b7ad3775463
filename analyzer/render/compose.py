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
_STAND_IN = "These figures say nothing about any real model."
_MORE = "With so many cells, the listings above are shortened. The HTML, Markdown and JSON reports have more."
_SHORTENED = Section("more", "More", (Paragraph(_MORE, aside=True),))
_COMMAND = re.compile(r"""`(memtoll [\w ,=./"-]*)`""")


class Document(Struct, frozen=True):
    title: str
    banners: tuple[Item, ...]
    """Warnings shown above the first section."""
    sections: tuple[Section, ...]
    """Empty sections are left out."""


def title_of(report: Report) -> str:
    return report.title or _TITLE


def banners_of(report: Report) -> tuple[Item, ...]:
    return (
        *([Item(_STAND_IN, label="Stand-in model")] if report.stand_in else []),
        *(Item(f.message, label="Damaged tape") for f in report.findings if f.code == trust.TAPE_DAMAGED),
        *(Item(note, label="Note") for note in report.notes),
    )


def compose(report: Report, *, compact: bool = False) -> Document:
    """`compact` shortens the listings that grow with the number of cells."""
    sections: tuple[Section, ...] = (
        answer.answer(report),
        *(added for added in report.sections if added.leading and added.key != answer.ANSWER),
        verdicts.verdicts(report),
        judging.judge_check(report),
        outcomes.success(report),
        outcomes.gains(report, compact),
        stopping.stopping(report),
        repeats.repeats(report, compact),
        variation.contrasts(report),
        variation.strata(report, compact),
        costs.cost(report, compact),
        toll.toll(report),
        costs.prompts(report),
        spending.writing(report, compact),
        spending.build(report, compact),
        costs.task_costs(report),
        spending.spending(report),
        *(added for added in report.sections if not added.leading),
        trust.audit(report),
        trust.method(report),
    )
    if compact:
        sections = (*fold_arms(sections, report.cells), _SHORTENED)
    return Document(title_of(report), banners_of(report), tuple(part for part in sections if part.blocks))


def split_commands(text: str) -> list[str]:
    """Split text into prose (even indexes) and `memtoll` commands (odd ones), without their backticks."""
    return _COMMAND.split(text)
