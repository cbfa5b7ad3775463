"""Writing and building memory, what was spent, and the prices behind the dollars."""

from memtoll.analyzer.document.blocks import Section, TableBlock
from memtoll.analyzer.document.numbers import count, counted, per_thousand, rate, usd
from memtoll.analyzer.render.sections import OptionalText, aside, paragraph, section, table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.costs import ModelPrice, Spending
from memtoll.analyzer.report.toll.model import Writing

_MOST_OWNERS = 12
_NO_OWNER = "(no owner)"
_ROUNDING = 1e-9  # of a cell's dollars


def _owner_rows(cell: Writing) -> list[dict[str, OptionalText]]:
    return [
        {
            "Cell": cell.label,
            "Owner": owner.owner,
            "Uses": owner.uses > 0 and count(owner.uses),
            "Writing": usd(owner.write_usd),
            "Reading": usd(owner.read_usd),
        }
        for owner in sorted(cell.owners, key=lambda owner: -(owner.write_usd or 0))[:_MOST_OWNERS]
    ]


def _unowned_row(cell: Writing) -> dict[str, OptionalText]:
    """What the cell's owners do not add up to. Empty if they do, or there are none."""

    def rest(total: float | None, parts: list[float | None]) -> float | None:
        if total is None:
            return None
        left = total - sum(part or 0 for part in parts)
        return left if left > _ROUNDING * total else 0

    written = rest(cell.write_usd, [owner.write_usd for owner in cell.owners])
    read = rest(cell.read_usd, [owner.read_usd for owner in cell.owners])
    if not (cell.owners and (written or read)):
        return {}
    return {
        "Cell": cell.label,
        "Owner": _NO_OWNER,
        "Uses": None,
        "Writing": usd(written),
        "Reading": usd(read),
    }


def writing(report: Report, compact: bool) -> Section:
    rows: list[dict[str, OptionalText]] = []
    for each in report.writing:
        spread: dict[str, OptionalText] = {
            "Upfront": usd(each.upfront_usd),
            "Memories": count(each.memories),
            "Uses of each": f"{round(each.uses, 1):,g}",
            "Per 1,000 tasks": per_thousand(each.cost_per_task_usd),
            "Cost ratio": each.cost_ratio is not None and f"{each.cost_ratio:.2f}",
            "Breaks even after": each.cost_ratio is not None
            and (counted(each.break_even_uses, "use") if each.break_even_uses else "never"),
        }
        rows.append(
            {"Cell": each.label, "Writing": usd(each.write_usd), "Reading": usd(each.read_usd)}
            | {title: bool(each.upfront_usd and each.uses) and entry for title, entry in spread.items()}
        )
    owners = [row for each in report.writing for row in (*_owner_rows(each), _unowned_row(each)) if row]
    is_cut = any(len(each.owners) > _MOST_OWNERS for each in report.writing)
    caption = (
        f"By owner: the {_MOST_OWNERS} with the most writing. The JSON report has all"
        if is_cut
        else "By owner"
    )
    return section(
        "writing",
        "Writing and reading",
        table(rows),
        aside(
            any(row["Upfront"] for row in rows)
            and "Upfront writing came before the tasks that use it, so more uses make each cheaper: try "
            "`memtoll report --uses N`. What is written after an answer comes again with every task.",
            any(row["Upfront"] for row in rows)
            and not any(each.owners for each in report.writing)
            and "No call names an owner, so each cell counts as one memory.",
        ),
        None if compact else table(owners, ["Owner"], caption),
        aside(
            not compact
            and any(map(_unowned_row, report.writing))
            and f"The row {_NO_OWNER} has the calls that name none. Injected text is there, unless task "
            "calls name their owner."
        ),
    )


def build(report: Report, compact: bool) -> Section:
    priced = any(built.cost_usd is not None for built in report.builds)
    rows = [
        {
            "Cell": built.label,
            "Builds": built.builds > 1 and count(built.builds),
            "Calls": count(built.calls),
            "Input tokens": count(built.input_tokens),
            "Output tokens": count(built.output_tokens),
            "Dollars": priced and usd(built.cost_usd, at_least=built.cost_is_partial),
            "Uses": priced and count(built.uses),
            "Per 1,000 uses": priced and per_thousand(built.cost_per_use_usd),
            "Breaks even after": built.break_even_uses is not None and counted(built.break_even_uses, "use"),
        }
        for built in report.builds
    ]
    return section(
        "build",
        "Building memory",
        table(rows),
        aside(
            bool(rows)
            and "This cost is paid once. Above, only the answer and the ratio with building include it.",
            priced and "A memory breaks even only if a task costs less with it than in the baseline.",
        ),
        None if compact else _builds_by_owner(report, priced),
    )


def _builds_by_owner(report: Report, priced: bool) -> TableBlock | None:
    rows: list[dict[str, OptionalText]] = [
        {
            "Cell": built.label,
            "Owner": owner.owner,
            "Calls": count(owner.calls),
            "Input tokens": count(owner.input_tokens),
            "Output tokens": count(owner.output_tokens),
            "Dollars": priced and usd(owner.cost_usd, at_least=owner.cost_is_partial),
        }
        for built in report.builds
        for owner in sorted(built.owners, key=lambda owner: -(owner.cost_usd or 0))[:_MOST_OWNERS]
    ]
    is_cut = any(len(built.owners) > _MOST_OWNERS for built in report.builds)
    cut = f": the {_MOST_OWNERS} that cost the most. The JSON report has all" if is_cut else ""
    return table(rows, ["Owner"], f"By owner{cut}")


def spending(report: Report) -> Section:
    spent = report.spending
    ledger = _spending_table(spent)
    return section(
        "spending",
        "Spending and prices" if spent.spent_calls else "Prices",
        ledger,
        paragraph(
            not ledger
            and spent.spent_usd is not None
            and f"In the runs reported, {counted(spent.spent_calls, 'call')} went upstream, "
            f"for {_spent(spent)}.",
            spent.billed_calls > 0
            and f"The gateway's own bill is {usd(spent.billed_usd)}, for the "
            f"{counted(spent.billed_calls, 'call')} that carried one.",
            spent.replayed_calls > 0
            and f"Replays served {counted(spent.replayed_calls, 'call')} from the tape, at no cost.",
        ),
        table(list(map(_price_row, report.prices)), ["Price row", "Source"], "USD per million tokens"),
    )


def _spent(spent: Spending) -> str:
    return usd(spent.spent_usd, at_least=spent.unknown_cost > 0)


def _spending_table(spent: Spending) -> TableBlock | None:
    """The parts of what was spent, if it differs from what the arms cost."""
    others = [
        ("Building memory", spent.build_calls, spent.build_usd),
        ("Judging, which is in no arm's cost", spent.judge_calls, spent.judge_usd),
        ("Abandoned attempts", spent.abandoned_calls, spent.abandoned_usd),
        ("Scored tasks outside the plan", spent.unplanned_calls, spent.unplanned_usd),
        ("Memory's own calls where memory was removed", spent.unused_memory_calls, spent.unused_memory_usd),
        ("Tests of entries", spent.entry_test_calls, spent.entry_test_usd),
        ("The placebo", spent.placebo_calls, spent.placebo_usd),
        ("Tasks that a stop cut off", spent.cut_off_calls, spent.cut_off_usd),
        ("Less coupled copies, never sent", -spent.coupled_calls, spent.coupled_usd and -spent.coupled_usd),
    ]
    if not any(calls for _, calls, _ in others):
        return None
    priced = spent.spent_usd is not None
    rows = [
        {"What": what, "Calls": count(calls), "Dollars": priced and usd(dollars)}
        for what, calls, dollars in [("The arms' recorded calls", spent.arms_calls, spent.arms_usd), *others]
        if calls
    ]
    total = "Spent upstream in the runs reported"
    rows.append({"What": total, "Calls": count(spent.spent_calls), "Dollars": priced and _spent(spent)})
    partial = priced and spent.unknown_cost
    return table(rows, caption="Calls of unknown cost are left out of the dollars" if partial else "")


def _price_row(price: ModelPrice) -> dict[str, OptionalText]:
    tier = f", from {price.from_tokens:,} tokens" if price.from_tokens else ""
    own_cache_rates = price.input != price.cache_read or price.input != price.cache_write
    return {
        "Model": "(the runner's counts)" if price.for_runner else price.model or "(not named)",
        "Price row": f"{price.price}{tier}" if price.price else "no price",
        "Source": price.source != "flag" and price.source,
        "Input": price.input is not None and not price.is_service and rate(price.input),
        "Output": price.output is not None and not price.is_service and rate(price.output),
        "Cache read": own_cache_rates and rate(price.cache_read),
        "Cache write": own_cache_rates and rate(price.cache_write),
        "Each call": bool(price.per_call_usd) and usd(price.per_call_usd),
    }
