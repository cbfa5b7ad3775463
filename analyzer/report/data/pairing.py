"""Which cells a report covers, which arm is the baseline, and what is compared with what."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

from duckdb import DuckDBPyConnection
from msgspec import Struct

from memtoll.analyzer.audit.names import (
    BASELINE_NAMES,
    bare,
    says_full_context,
    says_no_memory,
    says_only_baseline,
)
from memtoll.analyzer.report.model import BaselineChoice
from memtoll.analyzer.report.options import ReportOptions
from memtoll.proxy.common.cell import CellKey, value_order
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean


class Selection(Struct, frozen=True):
    """Elsewhere a cell is its index in `cells`; the temporary table `report_cells` has it as `cell`."""

    cells: tuple[CellKey, ...]
    baseline: str | None
    choice: BaselineChoice | None
    pairs: tuple[tuple[int, int], ...]
    """(the baseline's cell, the arm's cell)"""
    uncompared: tuple[CellKey, ...]
    head_to_head: bool
    """The baseline is not known to lack memory: it may be another memory, or the full context."""


def factor_order(factors: Mapping[str, str]) -> list[tuple[str, tuple[int, float, str]]]:
    return [(name, value_order(value)) for name, value in sorted(factors.items())]


def quoted_names(names: Iterable[str], most: int = 20) -> str:
    """Names for an error message: sorted, quoted, and cut short after `most`."""
    names = sorted(set(names), key=value_order)
    return ", ".join(map(repr, names[:most])) + (", …" if len(names) > most else "")


def select(db: DuckDBPyConnection, options: ReportOptions) -> Selection:
    rows = db.execute("""
        SELECT arm, factors, input_tokens IS NOT NULL,
            coalesce(memory_input_tokens, 0) + coalesce(injected_tokens, 0) > 0
            OR (arm, factors) IN (SELECT (arm, factors) FROM build_costs)
            OR (arm, factors) IN (SELECT (arm, factors) FROM step_call_groups WHERE has_tools_or_services)
        FROM cells
    """).fetchall()
    if not rows and not options.partial:
        raise _nothing_to_report(db)
    stored = [(CellKey(arm, json.loads(factors)), factors) for arm, factors, _, _ in rows]
    arms = {cell.arm for cell, _ in stored}
    for arm in filter(None, (options.baseline, *options.arms)):
        if arm not in arms and not options.partial:
            raise InputError(
                f"No arm is called {arm!r}.{did_you_mean(arm, arms)} Choose from: {quoted_names(arms)}."
            )
    with_memory = {arm for arm, _, _, has_memory in rows if has_memory}
    without_memory = {arm for arm, _, has_tokens, _ in rows if has_tokens} - with_memory
    baseline, choice = _baseline(options, arms, with_memory, without_memory)

    _check_factors([cell for cell, _ in stored], options.factors)
    kept = [(cell, text) for cell, text in stored if _wanted(cell, baseline, options)]
    if rows and not kept:
        raise InputError("No cell fits all of those arms and factors. `memtoll runs` lists what there is.")
    kept.sort(key=lambda row: (row[0].arm != baseline, value_order(row[0].arm), factor_order(row[0].factors)))
    cells = tuple(cell for cell, _ in kept)
    db.execute(
        """CREATE OR REPLACE TEMP TABLE report_cells AS
        SELECT unnest($1::INT[]) AS cell, unnest($2::TEXT[]) AS arm, unnest($3::JSON[]) AS factors""",
        [list(range(len(kept))), [cell.arm for cell in cells], [text for _, text in kept]],
    )

    bases = [cell for cell in cells if cell.arm == baseline]
    partners = {
        i: _baseline_cell(cell, bases) for i, cell in enumerate(cells) if baseline and cell.arm != baseline
    }
    pairs = tuple((base, arm) for arm, base in partners.items() if base is not None)
    uncompared = tuple(cells[arm] for arm, base in partners.items() if base is None)
    head_to_head = baseline is not None and not _lacks_memory(baseline, choice, baseline in with_memory)
    return Selection(cells, baseline, choice, pairs, uncompared, head_to_head)


def _lacks_memory(baseline: str, choice: BaselineChoice | None, shows_memory: bool) -> bool:
    if choice == "no-memory":  # the full context shows none either
        return not says_full_context(baseline)
    return says_no_memory(baseline) or (says_only_baseline(baseline) and not shows_memory)


def _nothing_to_report(db: DuckDBPyConnection) -> InputError:
    if db.execute("SELECT 1 FROM segments WHERE state = 'damaged'").fetchall():
        return InputError("The tape is damaged, and no call or outcome is readable. Run `memtoll check`.")
    return InputError(
        "The store holds no task calls and no outcomes. Record a run with `memtoll run` or `memtoll proxy`, "
        "add results with `memtoll import`, or name another store.",
        settings=("store",),
    )


def _baseline(
    options: ReportOptions, arms: Collection[str], with_memory: set[str], without_memory: set[str]
) -> tuple[str | None, BaselineChoice | None]:
    if options.baseline:
        return options.baseline, "given"
    for name in BASELINE_NAMES:
        if named := [arm for arm in arms if bare(arm) == name]:
            return min(named), "name"
    if with_memory and len(without_memory) == 1 and len(with_memory) == len(arms) - 1:
        return min(without_memory), "no-memory"
    return None, None


def _check_factors(cells: Sequence[CellKey], wanted: Mapping[str, Sequence[str]]) -> None:
    names = {name for cell in cells for name in cell.factors}
    for name, values in wanted.items():
        if name not in names:
            choices = f"Choose from: {quoted_names(names)}." if names else "Do not select by factor."
            raise InputError(
                f"No cell has the factor {name!r}.{did_you_mean(name, names)} {choices}", settings=("factor",)
            )
        held = {cell.factors[name] for cell in cells if name in cell.factors}
        for value in values:
            if value not in held:
                raise InputError(f"No cell has {name}={value}. Choose from: {quoted_names(held)}.")


def _wanted(cell: CellKey, baseline: str | None, options: ReportOptions) -> bool:
    if options.arms and cell.arm not in (baseline, *options.arms):
        return False
    return all(value in options.factors.get(name, (value,)) for name, value in cell.factors.items())


def _baseline_cell(cell: CellKey, bases: Sequence[CellKey]) -> int | None:
    """The baseline cell that agrees on the factors that both have. The baseline's cells come first."""
    agreeing = [
        index
        for index, base in enumerate(bases)
        if all(cell.factors.get(name, value) == value for name, value in base.factors.items())
    ]
    if within := [index for index in agreeing if bases[index].factors.keys() <= cell.factors.keys()]:
        return max(within, key=lambda index: len(bases[index].factors))
    return agreeing[0] if len(agreeing) == 1 else None
