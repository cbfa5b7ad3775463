"""Where the cost goes: stacked bars by cause, by purpose, and by the parts of a task prompt."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from memtoll.analyzer.document import numbers
from memtoll.analyzer.render.html.charts.canvas import Canvas, Chart
from memtoll.analyzer.render.html.charts.frames import Axis, ChartRow, Scale, compact, dollars, legend, rows
from memtoll.analyzer.render.html.charts.palette import HATCHES, INK, PAPER
from memtoll.analyzer.render.sections.toll import CAUSES, causes, shows_causes
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell, Prompt, PurposeCost
from memtoll.proxy.rules.purposes import TASK

_MOST_BARS = 32
_OTHER = "other purposes"

Bars = list[tuple[Cell, dict[str, float]]]


def cost_charts(report: Report) -> Iterator[Chart]:
    cells = [cell for cell in report.cells if cell.input_tokens]
    if any(map(shows_causes, cells)) and all(cell.cost_usd for cell in cells):
        caption = "Plain grey is what the tasks cost apart from memory."
        bars = [(cell, _by_cause(cell)) for cell in cells]
        yield _chart("toll-by-cause", "toll", "Memory's toll by cause", caption, bars, True)
    if cells:
        priced = all(cell.cost_usd for cell in cells)
        title = f"{'Cost' if priced else 'Tokens'} by purpose"
        caption = "Plain grey is the task's own calls, which hold any injected memory."
        yield _chart("cost-by-purpose", "toll", title, caption, _by_purpose(cells, priced), priced)
    if prompts := [(cell, _prompt_parts(cell.prompt)) for cell in cells if cell.prompt]:
        caption = "Memory that makes no calls of its own still takes its toll here."
        yield _chart("prompt-parts", "prompts", "Inside the task prompts", caption, prompts, False)


def _by_cause(cell: Cell) -> dict[str, float]:
    parts = dict.fromkeys(CAUSES.values(), 0.0) | (causes(cell.toll) if cell.toll else {})
    return {"the rest": max((cell.cost_usd or 0) - sum(parts.values()), 0)} | parts


def _prompt_parts(prompt: Prompt) -> dict[str, float]:
    return {
        "history": prompt.history_tokens,
        "tool results": prompt.tool_result_tokens,
        "instructions": prompt.instruction_tokens,
        "tool definitions": prompt.tool_definition_tokens,
        "injected memory": prompt.injected_tokens or 0,
        "kept by the provider": prompt.hidden_tokens or 0,
    }


def _by_purpose(cells: Sequence[Cell], priced: bool) -> Bars:
    def amount(cost: PurposeCost) -> float:
        return (cost.cost_usd or 0) if priced else (cost.input_tokens or 0) + (cost.output_tokens or 0)

    amounts = [Counter({cost.purpose: amount(cost) for cost in cell.purposes}) for cell in cells]
    largest = [name for name, _ in sum(amounts, Counter()).most_common() if name != TASK]
    if len(largest) >= len(HATCHES):
        largest = largest[: len(HATCHES) - 2]
    named = [TASK, *largest]
    return [
        (cell, {name: own[name] for name in named} | {_OTHER: sum(own[n] for n in own if n not in named)})
        for cell, own in zip(cells, amounts, strict=True)
    ]


def _chart(name: str, section: str, title: str, caption: str, bars: Bars, priced: bool) -> Chart:
    """A stacked bar chart of amounts by the episode, or of totals if a cell's episodes are unknown."""
    unit = "Dollars" if priced else "Tokens"
    write: Callable[[float], str] = numbers.usd if priced else numbers.count
    if all(cell.costed_episodes for cell, _ in bars):
        unit += " per 1,000 tasks" if priced else " per task"
        tasks = 1000 if priced else 1
        if priced:
            write = _thousand_tasks
        bars = [
            (cell, {part: tasks * amount / cell.costed_episodes for part, amount in parts.items()})
            for cell, parts in bars
        ]
    if len(bars) > _MOST_BARS:
        caption += f" The {_MOST_BARS} cheapest of {len(bars)} cells are shown."
    bars = sorted(bars, key=lambda bar: sum(bar[1].values()))[:_MOST_BARS]
    return Chart(name, section, title, caption, functools.partial(_stacked, bars, unit, priced, write))


def _thousand_tasks(amount: float) -> str:
    return numbers.per_thousand(amount / 1000)


def _stacked(bars: Bars, unit: str, priced: bool, write: Callable[[float], str], canvas: Canvas) -> None:
    hatches = {part: place for place, part in enumerate(bars[0][1]) if any(own[part] for _, own in bars)}

    def swatch(place: int, x: float, y: float) -> None:
        fill = canvas.hatch(list(hatches.values())[place])
        canvas.add("rect", x=x - 11, y=y - 7, width=22, height=14, fill=fill)

    def draw(place: int, x: Scale, y: float) -> None:
        total = 0.0
        for part, amount in bars[place][1].items():
            if amount:
                left, width, fill = x(total), x(total + amount) - x(total), canvas.hatch(hatches[part])
                canvas.add("rect", x=left, y=y - 9, width=width, height=18, fill=fill, stroke=PAPER)
            total += amount

    entries = [
        ChartRow(
            cell.label,
            ("≥" if (cell.unknown_cost if priced else cell.unknown_usage) else "")
            + write(sum(parts.values())),
            INK,
            [unit, *(f"{part}: {write(amount)}" for part, amount in parts.items() if amount)],
        )
        for cell, parts in bars
    ]
    legend(canvas, list(hatches), swatch)
    most = max(sum(parts.values()) for _, parts in bars)
    rows(canvas, entries, Axis(unit, 0, most, dollars if priced else compact), draw)
