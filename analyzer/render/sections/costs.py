"""What each cell costs, and how much of that is memory's."""

from collections.abc import Sequence

from memtoll.analyzer.document.blocks import Section, TableBlock
from memtoll.analyzer.document.numbers import count, counted, per_thousand, percent, seconds, series, usd
from memtoll.analyzer.render.sections import OptionalText, aside, paragraph, section, table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import ArmTotals, Cell, PurposeCost
from memtoll.analyzer.report.model.gains import RATIO_GAPS, Comparison, RatioGap
from memtoll.proxy.rules.purposes import TASK


def _priced(report: Report) -> bool:
    return any(cell.cost_usd for cell in report.cells) or any(price.price for price in report.prices)


def _amounts(cost: PurposeCost | Cell, priced: bool) -> dict[str, OptionalText]:
    return {
        "Calls": cost.calls is not None and count(cost.calls),
        "Input tokens": count(cost.input_tokens, at_least=cost.unknown_usage > 0),
        "Output tokens": count(cost.output_tokens, at_least=cost.unknown_usage > 0),
        "Dollars": priced and usd(cost.cost_usd, at_least=cost.unknown_cost > 0),
        "Seconds": cost.latency_s is not None and seconds(cost.latency_s),
    }


def cost(report: Report, compact: bool) -> Section:
    cells, priced = report.cells, _priced(report)
    if not any(cell.purposes for cell in cells):
        return section("cost", "Cost")
    has_memory = any(purpose.is_memory for cell in cells for purpose in cell.purposes)
    rows = []
    for cell in cells:
        amounts = _amounts(cell, priced)
        partial = any(purpose.unknown_usage for purpose in cell.purposes if purpose.is_memory)
        rows.append(
            {
                "Cell": cell.label,
                **{title: amounts.pop(title) for title in ("Calls", "Input tokens", "Output tokens")},
                "Memory input": has_memory and count(cell.memory_input_tokens, at_least=partial),
                "Memory output": has_memory and count(cell.memory_output_tokens, at_least=partial),
                **amounts,
            }
        )
    by_purpose = [
        {"Cell": cell.label, "Purpose": purpose.purpose, **_amounts(purpose, priced)}
        for cell in cells
        for purpose in cell.purposes
        if not compact or len(cell.purposes) > 1 or purpose.purpose != TASK
    ]
    left_out = len({row["Cell"] for row in by_purpose}) < sum(bool(cell.purposes) for cell in cells)
    caption = "By purpose, for the cells that made other calls than task calls" if left_out else "By purpose"
    from_runner = [cell.label for cell in cells if cell.cost_source == "runner"]
    return section(
        "cost",
        "Cost",
        table(rows),
        aside(
            has_memory and "Input and output tokens include those of memory's own calls.",
            bool(from_runner)
            and f"{'All figures' if len(from_runner) == len(cells) else 'Figures for ' + series(from_runner)}"
            " are the runner's own counts, which put injected memory under the task's input.",
        ),
        paragraph(*_unknowns(cells, priced)),
        _unit_costs(report),
        paragraph(*_ratio_gaps(report.comparisons)),
        _places(cells),
        table(by_purpose, ["Purpose"], caption) if any(r["Purpose"] != TASK for r in by_purpose) else None,
    )


def _unknowns(cells: Sequence[Cell], priced: bool) -> list[OptionalText]:
    def tally(numbers: list[tuple[Cell, int]]) -> str:
        return series(f"{_unknown_items(cell, number)} of {cell.label}" for cell, number in numbers if number)

    stated = [
        cell for cell in cells if cell.cost_source == "runner" and cell.unknown_usage > cell.unknown_cost
    ]
    no_usage = tally([(cell, cell.unknown_cost if cell in stated else cell.unknown_usage) for cell in cells])
    no_price = priced and tally([(cell, max(cell.unknown_cost - cell.unknown_usage, 0)) for cell in cells])
    return [
        bool(stated) and f"For {series(it.label for it in stated)}, the runner gives dollars without tokens.",
        no_usage and f"Usage is unknown for {no_usage}.",
        no_price and f"No price is known for {no_price}.",
        (no_usage or no_price)
        and "A total marked ≥ leaves those out and is a lower bound; it is used in no ratio or share.",
        not priced and "No price is known, so there are no dollars.",
        (no_price or not priced)
        and "Give one with `memtoll report --price IN,OUT` (USD per million tokens) or "
        "`memtoll report --prices FILE`.",
    ]


def _unknown_items(cell: Cell, number: int) -> str:
    if cell.unknown_cost == sum(purpose.unknown_cost for purpose in cell.purposes if purpose.calls):
        return counted(number, "call")
    return counted(number, "call or episode", "calls or episodes")


def _ratio_gaps(comparisons: Sequence[Comparison]) -> list[OptionalText]:
    labels: dict[tuple[bool, RatioGap], list[str]] = {}
    for comparison in comparisons:
        if gap := comparison.cost_ratio_gap:
            labels.setdefault((comparison.cost_ratio is None, gap), []).append(comparison.label)
    sentences: list[OptionalText] = []
    for (is_absent, gap), cells in labels.items():
        which = "" if len(cells) == len(comparisons) else f" for {series(cells)}"
        lack = f"There is no cost ratio{which}" if is_absent else f"The cost ratio{which} has no interval"
        sentences.append(f"{lack}, because {RATIO_GAPS[gap]}.")
    return sentences


def _places(cells: Sequence[Cell]) -> TableBlock | None:
    """Only where some dollars are outside the scored episodes, and others are inside."""
    rows: list[dict[str, OptionalText]] = [
        {
            "Cell": cell.label,
            "Scored episodes": usd(places.scored_usd),
            "Unscored tasks": places.unscored_usd > 0 and usd(places.unscored_usd),
            "No task": places.no_task_usd > 0 and usd(places.no_task_usd),
            "Missing scores": places.missing_usd > 0 and usd(places.missing_usd),
        }
        for cell in cells
        if cell.tasks
        and (places := cell.cost_places)
        and (places.unscored_usd or places.missing_usd or (places.no_task_usd and places.scored_usd))
    ]
    caption = (
        "Where the dollars went. Those of unscored tasks and of no task are shared out, and are in the "
        "cost per task and the ratio; those of episodes with a missing score are not"
    )
    return table(rows, caption=caption)


def _ratios(of: Comparison | ArmTotals | None) -> dict[str, OptionalText]:
    dollars, inputs, outputs = (of.cost_ratio, of.input_ratio, of.output_ratio) if of else (None, None, None)
    spread = dollars.interval if dollars else None
    return {
        "Cost ratio": dollars is not None and f"{dollars.ratio:.2f}",
        "95% interval": spread and f"{spread[0]:.2f} to {spread[1]:.2f}",
        "Input ratio": inputs is not None and f"{inputs.ratio:.2f}",
        "Output ratio": outputs is not None and f"{outputs.ratio:.2f}",
    }


def pooled(arm: ArmTotals, cells: int) -> str:
    return f"{arm.arm}, {cells:,} cells pooled"


def _unit_costs(report: Report) -> TableBlock | None:
    compared = {comparison.key: comparison for comparison in report.comparisons}
    rows: list[tuple[str, dict[str, OptionalText]]] = []
    for arm in report.arms:
        for cell in (cell for cell in report.cells if cell.arm == arm.arm):
            c = compared.get(cell.key)
            dollars = {
                "Per 1,000 tasks": cell.cost_per_task_usd,
                "Per 1,000 successes": cell.cost_per_success_usd,
                "Per 1,000 extra successes": c.cost_per_extra_success_usd if c else None,
            }
            amounts: dict[str, OptionalText] = {
                title: n is not None and per_thousand(n) for title, n in dollars.items()
            }
            full = c.full_cost_ratio if c and c.full_cost_ratio != c.cost_ratio else None
            built: dict[str, OptionalText] = {"With building": full is not None and f"{full.ratio:.2f}"}
            rows.append((cell.label, amounts | _ratios(c) | built))
        own = [c for c in report.comparisons if c.arm == arm.arm]
        if any(_ratios(c) != _ratios(arm) for c in own):
            rows.append((pooled(arm, len(own)), _ratios(arm)))
    ratios = (
        ". A ratio divides the arm's figure by the baseline's, on the tasks that both scored"
        if compared
        else ""
    )
    return table(
        [{"Cell": label, **row} for label, row in rows if any(row.values())],
        caption=f"With one attempt at each task{ratios}",
    )


def prompts(report: Report) -> Section:
    parts = [(cell, cell.prompt) for cell in report.cells if cell.prompt]
    tools = any(prompt.tool_definition_tokens or prompt.tool_result_tokens for _, prompt in parts)
    cached = any(cell.cache_hit_rate for cell, _ in parts)
    rows = [
        {
            "Cell": cell.label,
            "Instructions": count(prompt.instruction_tokens),
            "Tool definitions": tools and count(prompt.tool_definition_tokens),
            "History": count(prompt.history_tokens),
            "Tool results": tools and count(prompt.tool_result_tokens),
            "Injected memory": prompt.injected_tokens is not None and count(prompt.injected_tokens),
            "Kept by the provider": bool(prompt.hidden_tokens) and count(prompt.hidden_tokens),
            "Cache hits": cached and percent(cell.cache_hit_rate),
        }
        for cell, prompt in parts
    ]
    rough = any(prompt.counter != "tiktoken" for _, prompt in parts)
    counter = "roughly (`memtoll vocabulary` makes it exact)" if rough else "with tiktoken"
    return section(
        "prompts",
        "Inside task prompts",
        table(rows),
        aside(
            bool(parts) and f"Input tokens, split {counter} and scaled to each call's reported total.",
            any(prompt.injected_tokens is None for _, prompt in parts)
            and "Without an [[injected]] rule, injected memory is counted with the text around it.",
        ),
    )


def task_costs(report: Report) -> Section:
    priced = _priced(report)
    rows = [
        {"Cell": task.label, "Task": task.task, "Purpose": purpose.purpose, **_amounts(purpose, priced)}
        for task in report.task_costs
        for purpose in task.purposes
    ]
    return section("task-costs", "Cost by task", table(rows, ["Task", "Purpose"], "Totals over all trials"))
