"""A comparison's cost ratio with building included, and why a ratio or its interval is absent."""

from collections.abc import Sequence

from msgspec.structs import replace

from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.model.costs import BuildCost
from memtoll.analyzer.report.model.gains import Comparison, RatioGap


def complete_ratios(
    data: ReportData,
    pairs: Sequence[CellPair],
    comparisons: Sequence[Comparison],
    builds: Sequence[BuildCost],
) -> tuple[Comparison, ...]:
    per_use = {built.key: built.cost_per_use_usd for built in builds}
    completed = []
    for pair, comparison in zip(pairs, comparisons, strict=True):
        full = comparison.cost_ratio
        before, after = (per_use.get(data.cells[cell], 0.0) for cell in pair)
        if before is None or after is None:
            full = None
        elif before or after:
            full = data.ratio([pair], "cost_usd", built_per_episode=(before, after))
        completed.append(
            replace(comparison, full_cost_ratio=full, cost_ratio_gap=_gap(data, pair, comparison))
        )
    return tuple(completed)


def _gap(data: ReportData, pair: CellPair, comparison: Comparison) -> RatioGap | None:
    if ratio := comparison.cost_ratio:
        if ratio.interval:
            return None
        return "no-task-ids" if data.has_loose_calls([pair], "cost_usd") else "too-few-units"
    if not data.paired(pair).any():
        return "no-paired-tasks"
    purposes = [purpose for cell in pair for purpose in data.costs[cell].purposes]
    if any(data.costs[cell].uncaptured for cell in pair):
        return "no-usage"
    if any(data.costs[cell].uncosted_episodes for cell in pair):
        return "no-calls"
    if any(purpose.unknown_usage for purpose in purposes):
        return "no-usage"
    return "no-price" if any(purpose.unknown_cost for purpose in purposes) else "free-baseline"
