"""The report's words and tables, in reading order and in no particular form."""

from msgspec import Struct

from memtoll.analyzer.render.sections import answer, costs, outcomes, spending, trust, variation
from memtoll.analyzer.report.blocks import Item, Section
from memtoll.analyzer.report.model import Report

_TITLE = "Does memory help, and what does it cost?"
_STAND_IN = (
    "Answers in this report came from a stand-in, not from a language model. "
    "The figures say nothing about any real model."
)


class Document(Struct, frozen=True):
    title: str
    banners: tuple[Item, ...]
    """What a reader must know before any figure."""
    sections: tuple[Section, ...]
    """Only those with something to say."""


def compose(report: Report) -> Document:
    banners = (
        *([Item(_STAND_IN, label="Stand-in model")] if report.stand_in else []),
        *(Item(f.message, label="Damaged tape") for f in report.findings if f.code == trust.TAPE_DAMAGED),
        *(Item(note, label="Note") for note in report.notes),
    )
    sections = (
        answer.answer(report),
        *(section for section in report.sections if section.leading),
        outcomes.success(report),
        outcomes.gains(report),
        variation.contrasts(report),
        variation.strata(report),
        costs.cost(report),
        costs.toll(report),
        costs.prompts(report),
        spending.build(report),
        costs.task_costs(report),
        spending.spending(report),
        *(section for section in report.sections if not section.leading),
        trust.audit(report),
        trust.method(report),
    )
    return Document(report.title or _TITLE, banners, tuple(section for section in sections if section.blocks))
