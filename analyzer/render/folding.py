"""Shortens tables: an arm whose cells all have the same entries is listed once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from memtoll.analyzer.document.blocks import Block, Section, TableBlock
from memtoll.analyzer.document.numbers import series
from memtoll.analyzer.report.model.cells import Cell


def fold_arms(sections: Iterable[Section], cells: Sequence[Cell]) -> Iterator[Section]:
    by_arm = defaultdict(list)
    for cell in cells:
        by_arm[cell.arm].append(cell)
    arms = {
        f"{arm} each {series(_varied(own))}": [cell.label for cell in own]
        for arm, own in by_arm.items()
        if len(own) > 1
    }
    for section in sections:
        yield replace(section, blocks=tuple(_folded(block, arms) for block in section.blocks))


def _varied(cells: Sequence[Cell]) -> list[str]:
    names = sorted({name for cell in cells for name in cell.factors})
    return [name for name in names if len({cell.factors.get(name) for cell in cells}) > 1]


def _folded(table: Block, arms: Mapping[str, Sequence[str]]) -> Block:
    """`arms` gives the labels of each arm's cells, under the name that stands for them all."""
    if not isinstance(table, TableBlock):
        return table
    entries = defaultdict(list)
    for label, *others in table.rows:
        entries[label].append(others)
    renamed, dropped = {}, set()
    for name, (first, *rest) in arms.items():
        if all(entries[label] == entries[first] for label in rest):
            renamed[first] = name
            dropped.update(rest)
    rows = ((renamed.get(label, label), *others) for label, *others in table.rows if label not in dropped)
    return replace(table, rows=tuple(rows))
