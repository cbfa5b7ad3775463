"""The gain in each order or build, and whether a memory learns."""

from memtoll.analyzer.document.blocks import Item, Paragraph, Section, TableBlock
from memtoll.analyzer.document.numbers import (
    counted,
    per_thousand,
    percent,
    points,
    points_range,
    series,
)
from memtoll.analyzer.render.sections import OptionalText, aside, bullets, paragraph, section, table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.repeats.model import Learning, LearningGap, RepeatedGain
from memtoll.analyzer.stats.repeats import FEWEST_REPEATS

_MOST_GAINS = 8
_MOST_IN_ANSWER = 2
_GAPS: dict[LearningGap, str] = {
    "few-orders": f"A verdict needs {FEWEST_REPEATS} orders or more.",
    "order-ignored": "Its runner did not follow the orders.",
    "missing-scores": "That does not hold if the missing scores go against it.",
}


def what_would_tell(it: Learning) -> str:
    """Empty if there is a verdict."""
    sentences = [_GAPS[it.gap]] if it.gap else []
    if it.rise_sought and it.orders_needed:
        more = counted(it.orders_needed - it.orders, "more order")
        sentences.append(
            f"It would take about {more} to find a change of {100 * it.rise_sought:.0f} points, "
            "with 80% power."
        )
    return " ".join(sentences)


def _sentence(it: Learning) -> str:
    openings = {
        "learns": f"{it.label} learns",
        "declines": f"{it.label} gets worse as it goes",
        "inconclusive": f"The data cannot tell whether {it.label} learns",
    }
    spread = f"95% interval {points_range(it.interval)}, " if it.interval else ""
    return (
        f"{openings[it.verdict]}: its gain is {points(it.first_gain)} points in the first third of an order "
        f"and {points(it.last_gain)} in the last, a change of {points(it.rise)} "
        f"({spread}{counted(it.orders, 'order')}). {what_would_tell(it)}"
    ).strip()


def learning_headline(report: Report) -> Paragraph | None:
    shown = sorted(report.learning, key=lambda it: (it.verdict == "inconclusive", -abs(it.rise)))
    others = len(shown) - _MOST_IN_ANSWER
    return paragraph(*map(_sentence, shown[:_MOST_IN_ANSWER]), others > 0 and f"{others:,} more are below.")


def _gains_row(it: RepeatedGain, is_open: bool) -> dict[str, OptionalText]:
    each = ", ".join(map(points, it.gains))
    if len(it.gains) > _MOST_GAINS:
        each = f"{points(min(it.gains))} to {points(max(it.gains))}"
    more = counted(it.needed - len(it.gains), it.kind.removesuffix("s")) if it.needed else "needs more tasks"
    return {
        "Cell": it.label,
        "Run in": counted(len(it.gains), it.kind.removesuffix("s")),
        "Gain in each": each,
        "More needed to confirm the gain": is_open and len(it.gains) > 1 and more,
    }


def _positions(it: Learning) -> TableBlock | None:
    rows: list[dict[str, OptionalText]] = [
        {
            "Position": f"{at.first:,}" if at.first == at.last else f"{at.first:,} to {at.last:,}",
            "Success": percent(at.arm_rate),
            "Baseline": percent(at.baseline_rate),
            "Cost per 1,000 tasks": at.arm_cost_usd is not None and per_thousand(at.arm_cost_usd),
            "Baseline's cost": at.baseline_cost_usd is not None and per_thousand(at.baseline_cost_usd),
        }
        for at in it.positions
    ]
    return table(rows, caption=f"{it.label}, by position in the order")


def repeats(report: Report, compact: bool) -> Section:
    undecided = {c.key for c in report.comparisons if c.verdict == "inconclusive" and c.gain}
    kinds = series(dict.fromkeys(it.kind for it in report.repeats))
    return section(
        "repeats",
        "Orders and learning" if report.learning else kinds.capitalize(),
        table([_gains_row(it, it.key in undecided) for it in report.repeats], ["Run in"]),
        bullets(Item(_sentence(it), label=it.verdict) for it in report.learning),
        *(() if compact else map(_positions, report.learning)),
        aside(
            bool(report.learning)
            and "A memory learns when its gain over the baseline is higher in the last third of each order "
            "than in the first. One that learns all it can in its first few tasks helps, but shows little "
            "change. Cost by position is that of the calls which name their task."
        ),
    )
