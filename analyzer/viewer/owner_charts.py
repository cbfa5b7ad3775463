"""Charts of an owner's memory and cost over time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from memtoll.analyzer.db.owners import OwnerCall
from memtoll.analyzer.document.numbers import counted, usd
from memtoll.analyzer.render.html.charts.canvas import Chart
from memtoll.analyzer.render.html.charts.frames import Axis, compact, dollars
from memtoll.analyzer.render.html.charts.lines import ChartPoint, draw_lines

_DAY = 86_400
_STEPS_S = (
    *(1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600, 43_200),
    *(days * _DAY for days in (1, 2, 7, 14, 28, 91, 364)),
)


def owner_charts(calls: Sequence[OwnerCall]) -> Iterator[Chart]:
    """`calls` are oldest first."""

    def chart(
        name: str, title: str, caption: str, up: Axis, points: list[tuple[OwnerCall, float, str]]
    ) -> Chart:
        lines: dict[str, list[ChartPoint]] = {call.label: [] for call in calls}  # so a cell keeps its colour
        for call, value, words in points:
            when = f"{call.started_at:%Y-%m-%d %H:%M:%S} UTC"
            lines[call.label].append(ChartPoint(_seconds(call), value, [words, when, call.task or ""]))
        return Chart(name, "", title, caption, functools.partial(draw_lines, lines, _time_axis(calls), up))

    if most := max(call.injected_tokens or 0 for call in calls):
        sizes = [
            (call, float(call.injected_tokens), counted(call.injected_tokens, "token"))
            for call in calls
            if call.injected_tokens is not None
        ]
        caption = "The tokens of memory in a task call’s prompt."
        yield chart("memory-over-time", "Memory", caption, Axis("Tokens", 0, 1.1 * most, compact), sizes)
    if highest_cost := max(call.total_usd or 0 for call in calls):
        totals = [
            (call, call.total_usd, f"{usd(call.total_usd, at_least=call.total_unknown)} so far")
            for call in calls
            if call.total_usd is not None
        ]
        caption = "The running total of the owner’s calls, with memory’s own."
        yield chart(
            "cost-over-time", "Cost", caption, Axis("Dollars", 0, 1.1 * highest_cost, dollars), totals
        )


def _seconds(call: OwnerCall) -> float:
    return call.started_at.replace(tzinfo=UTC).timestamp()


def _time_axis(calls: Sequence[OwnerCall]) -> Axis:
    first, last = _seconds(calls[0]), _seconds(calls[-1])
    spare = max(0.03 * (last - first), 1)
    return Axis("Time (UTC)", first - spare, last + spare, _clock(last - first), _STEPS_S)


def _clock(span_s: float) -> Callable[[float], str]:
    def write(seconds: float) -> str:
        time = datetime.fromtimestamp(seconds, UTC)
        if seconds % _DAY == 0:
            return f"{time:%Y-%m-%d}" if span_s > 180 * _DAY else f"{time:%b} {time.day}"
        return f"{time:%H:%M:%S}" if span_s < 600 else f"{time:%H:%M}"

    return write
