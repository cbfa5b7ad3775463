"""Where the cost goes: stacked bars by cause, by purpose, and by the parts of a task prompt."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from memtoll.analyzer.document import numbers
from memtoll.analyzer.render.html import svg
from memtoll.analyzer.render.html.svg import Chart, Spec, haloed, keyed, label, layer, number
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

    amounts = [Counter({label(cost.purpose): amount(cost) for cost in cell.purposes}) for cell in cells]
    largest = [name for name, _ in sum(amounts, Counter()).most_common() if name != TASK]
    if len(largest) >= len(svg.FILLS):
        largest = largest[: len(svg.FILLS) - 2]
    named = [TASK, *largest]
    return [
        (cell, {name: own[name] for name in named} | {_OTHER: sum(own[n] for n in own if n not in named)})
        for cell, own in zip(cells, amounts, strict=True)
    ]


def _chart(name: str, section: str, title: str, caption: str, bars: Bars, priced: bool) -> Chart:
    """A stacked bar chart of amounts per episode, or of totals if a cell's episodes are unknown."""
    if len(bars) > _MOST_BARS:
        caption += f" The first {_MOST_BARS} of {len(bars)} cells are shown."
    bars = bars[:_MOST_BARS]
    unit = "US dollars" if priced else "Tokens"
    if all(cell.costed_episodes for cell, _ in bars):
        unit += " per task"
        bars = [
            (cell, {part: amount / cell.costed_episodes for part, amount in parts.items()})
            for cell, parts in bars
        ]
    return Chart(name, section, title, caption, functools.partial(_stacked, bars, unit, priced))


def _stacked(bars: Bars, unit: str, priced: bool, width: int) -> Spec:
    narrow = width == svg.NARROW
    fills = dict(zip(bars[0][1], svg.FILLS, strict=False))
    fills = {part: fill for part, fill in fills.items() if any(parts[part] for _, parts in bars)}
    write: Callable[..., str] = numbers.usd if priced else numbers.count
    segments, ends = [], []
    for row, (cell, parts) in enumerate(bars):
        total = 0.0
        for part in filter(parts.get, parts):
            segments.append({"row": row, "part": part, "from": total, "to": total + parts[part]})
            total += parts[part]
        figure = write(total, at_least=bool(cell.unknown_cost if priced else cell.unknown_usage))
        ends.append({"row": row, "name": label(cell.label), "to": total, "figure": figure})
    axis = {"title": unit, "format": "$~r" if priced else "~s", "tickCount": 3 if narrow else 6}
    x = number("to", axis=axis, scale={"nice": False})
    y = number("row", axis=None, scale={"domain": [len(bars) - 0.5, -0.8 if narrow else -0.5], "nice": False})
    name = (
        {"align": "left", "dy": -17, "limit": 260} if narrow else {"align": "right", "dx": -10, "limit": 210}
    )
    legend = {"columns": width // 130, "symbolType": "square", "symbolSize": 200, "symbolStrokeWidth": 0}
    bar = {"type": "bar", "orient": "horizontal", "size": 18, "stroke": svg.PAPER}
    fill = keyed("part", list(fills), fills.values(), legend=legend)
    return {
        "height": len(bars) * (44 if narrow else 25),
        "layer": [
            layer(segments, bar, x=x, x2={"field": "from"}, y=y, fill=fill),
            *haloed(ends, {"type": "text"} | name, x={"value": 0}, y=y, text={"field": "name"}),
            *haloed(ends, {"type": "text", "align": "left", "dx": 6}, x=x, y=y, text={"field": "figure"}),
        ],
    }
