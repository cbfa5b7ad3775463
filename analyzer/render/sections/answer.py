"""The answer: the recommendation in words, and then one line for each arm."""

from collections import Counter
from collections.abc import Sequence

from memtoll.analyzer.document.blocks import Block, Item, Section
from memtoll.analyzer.document.numbers import (
    count,
    counted,
    per_thousand,
    percent,
    percent_range,
    points,
    points_range,
    usd,
)
from memtoll.analyzer.render.sections import OptionalText, aside, bullets, paragraph, section, table
from memtoll.analyzer.render.sections.outcomes import interval_overstates, verdict_label
from memtoll.analyzer.render.sections.repeats import learning_headline
from memtoll.analyzer.render.sections.toll import headline
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.analyzer.report.recommendation.figures import added_cost, full_cost, score_level

ANSWER = "answer"
_VERDICT_ORDER = ("helps", "equivalent", "inconclusive", "harms")
_NOT_COMPARED = "not compared"


def answer(report: Report, most_arms: int | None = None, *, remarks: bool = True, more: str = "") -> Section:
    """`remarks`: also how the baseline was chosen, whether memory learns, and its toll.

    `more` is a sentence on where to find the rest. A section that the report brings under this key stands
    in its place.
    """
    if own := next((added for added in report.sections if added.key == ANSWER), None):
        return section(ANSWER, own.title, *own.blocks, aside(more))
    arms, key = _arms_table(report, most_arms) if report.comparisons else _arms_alone(report, most_arms)
    extra = (learning_headline(report), headline(report)) if remarks else ()
    key += [remarks and _baseline_choice(report), more]
    return section(ANSWER, "Answer", paragraph(report.answer), arms, aside(*key), *extra)


def _ranked(report: Report) -> list[Comparison]:
    """Each arm's best comparison: the recommended one first, then by verdict, score and cost."""
    recommended = report.recommendation and report.recommendation.key

    def rank(c: Comparison) -> tuple[bool, int, float, bool, float]:
        cost, verdict = full_cost(report, c), _VERDICT_ORDER.index(c.verdict)
        return c.key != recommended, verdict, -score_level(report, c), cost is None, cost or 0.0

    best: dict[str, Comparison] = {}
    for c in sorted(report.comparisons, key=rank):
        best.setdefault(c.arm, c)
    return list(best.values())


def _arms_table(report: Report, most: int | None) -> tuple[Block | None, list[OptionalText]]:
    ranked = _ranked(report)
    rows = [_row(report, c) for c in ranked]
    listed = {report.baseline, *(c.arm for c in ranked)}
    rows += [{"Arm": arm.arm, "Verdict": _NOT_COMPARED} for arm in report.arms if arm.arm not in listed]
    verdicts = [*(verdict_label(report, c.verdict) for c in ranked), *[_NOT_COMPARED] * len(rows)]
    left_out = Counter(verdicts[len(rows[:most]) : len(rows)])
    tally = ", ".join(f"{verdict}: {number:,}" for verdict, number in left_out.items())
    return table(rows[:most], words=["Verdict"]), [
        bool(left_out) and f"Left out: {counted(left_out.total(), 'more arm')} ({tally}).",
        len(ranked) < len(report.comparisons) and "Each arm is shown at its best setting.",
        any(map(interval_overstates, ranked[:most])) and _stricter(report),
    ]


def _stricter(report: Report) -> str:
    """Why an interval that excludes 0 stands beside `inconclusive`."""
    if len(report.comparisons) == 1:
        return "A verdict also needs p under 0.05."
    return f"Verdicts allow for {len(report.comparisons):,} comparisons; intervals do not."


def _row(report: Report, c: Comparison) -> dict[str, OptionalText]:
    verdict, added = verdict_label(report, c.verdict), added_cost(report, c)
    own = [other.verdict for other in report.comparisons if other.arm == c.arm]
    if c.verdict != "harms" and "harms" in own:
        verdict += f", but {verdict_label(report, 'harms')} at {own.count('harms'):,} of {len(own):,}"
    is_priced = any(cell.cost_usd is not None for cell in report.cells)
    return {
        "Arm": c.label,
        "Verdict": verdict,
        "Gain": points(c.gain),
        "95% interval": c.interval and points_range(c.interval),
        "Per 1,000 tasks": is_priced and f"{'+' if added and added > 0 else ''}{per_thousand(added)}",
        "Input tokens": not is_priced and c.input_ratio is not None and f"{c.input_ratio.ratio:.2f} times",
    }


def _arms_alone(report: Report, most: int | None) -> tuple[Block | None, list[OptionalText]]:
    """With nothing compared, each arm's best cell stands by itself."""
    best: dict[str, Cell] = {}
    for cell in sorted(report.cells, key=lambda cell: -(cell.success_rate or 0)):
        best.setdefault(cell.arm, cell)
    shown: Sequence[Cell] = list(best.values())[:most]
    hidden = len(report.cells) - len(shown)
    lines = bullets(Item(_cell_line(report, cell)) for cell in shown)
    return lines, [hidden > 0 and f"Left out here: {counted(hidden, 'more cell')}."]


def _cell_line(report: Report, cell: Cell) -> str:
    parts = []
    if cell.tasks:
        spread = f" (95% interval {percent_range(cell.interval)})" if cell.interval else ""
        measure = report.settings.measure_name if report.settings.graded else "success"
        parts.append(f"{percent(cell.success_rate)} {measure} on {counted(cell.tasks, 'task')}{spread}")
    if cell.calls:
        parts.append(counted(cell.calls, "call"))
    if cell.input_tokens is not None:
        used = [count(n, at_least=cell.unknown_usage > 0) for n in (cell.input_tokens, cell.output_tokens)]
        parts.append(f"{used[0]} input and {used[1]} output tokens")
    if cell.cost_usd is not None:
        parts.append(usd(cell.cost_usd, at_least=cell.unknown_cost > 0))
    if cell.cost_per_task_usd is not None:
        parts[-1] += f" ({per_thousand(cell.cost_per_task_usd)} per 1,000 tasks)"
    return f"{cell.label}: {', '.join(parts) or 'no scores and no calls'}."


def _baseline_choice(report: Report) -> OptionalText:
    reasons = {"name": "because of its name", "no-memory": "as the only arm that shows no memory"}
    if report.baseline_choice not in reasons or len(report.arms) < 2:
        return None
    reason = reasons[report.baseline_choice]
    return f"{report.baseline} is the baseline {reason}; `memtoll report --baseline ARM` names another."
