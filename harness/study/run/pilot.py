"""What a few tasks say about the whole study: its cost, what it can detect, and faults in its design."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from scipy.special import stdtrit

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.document import numbers
from memtoll.analyzer.document.blocks import Item, Section
from memtoll.analyzer.render.sections import aside, bullets, paragraph, section, table
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import Cell
from memtoll.analyzer.report.options import OWNER
from memtoll.analyzer.report.repeats.gains import TOO_FEW
from memtoll.analyzer.report.stopping.model import StoppingRule
from memtoll.analyzer.stats import ALPHA, Interval
from memtoll.harness.study.plan.history import names, read_study_history
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split
from memtoll.harness.study.run.building_cost import ArmMemories, arm_memories
from memtoll.harness.study.run.expected_spend import expected_share
from memtoll.harness.study.run.pilot_power import SOME_HARM, power_in_words
from memtoll.harness.study.run.schedule import Unit
from memtoll.harness.study.verdict.analysis import narrowed
from memtoll.harness.study.verdict.claims import NEEDS_TASK_COSTS
from memtoll.proxy.store import Store

_SMALL_GAIN, _LARGE_GAIN = 0.1, 0.3


@dataclass(frozen=True)
class Projection:
    usd: float
    interval: Interval | None


def project(costs: Sequence[float], tasks: int, trials: int) -> Projection:
    """The cost of `trials` of each of `tasks`, from one trial each of a random few.

    The interval is Student's for the episodes not yet seen, on the log scale because costs are skewed.
    A few tasks say nothing of rare expensive ones: on average, one in `seen + 1` of the others costs more
    than any seen. So the upper end lets that share cost twice as much.
    """
    seen, episodes = len(costs), tasks * trials
    total = statistics.fmean(costs) * episodes
    if seen < 2:
        return Projection(total, None)
    error = statistics.stdev(costs) * math.sqrt(episodes**2 / seen - episodes) / (total or 1)
    factor = math.exp(float(stdtrit(seen - 1, 1 - ALPHA / 2)) * error)
    allowance = total * (1 - seen / tasks) / (seen + 1)
    return Projection(total, (max(total / factor, math.fsum(costs)), total * factor + allowance))


def _building(study: Study, report: Report, memories: Mapping[str, ArmMemories]) -> Projection:
    """Every memory that the study needs. An arm's unbuilt ones are projected from those that it built."""
    arms = [project(arm.costs, arm.needed, 1) for arm in memories.values()]
    # What a job builds for itself is no memory of the study's, and is taken as it was.
    other = (report.spending.build_usd or 0) - math.fsum(sum(arm.costs) for arm in memories.values())
    usd, low, high = (
        math.fsum([max(other, 0), *amounts]) * (study.plan.builds or 1)
        for amounts in (
            [arm.usd for arm in arms],
            [arm.interval[0] if arm.interval else arm.usd for arm in arms],
            [arm.interval[1] if arm.interval else arm.usd for arm in arms],
        )
    )
    return Projection(usd, (low, high))


def _projection(study: Study, split: Split, report: Report, building: Projection) -> Projection | None:
    """What will be spent. Coupled calls and judges scale as they did in the pilot."""
    cells, tasks = report.cells, len(study.tasks(split))
    if len(cells) < len(study.snapshot.cells) or report.spending.unknown_cost:
        return None
    per_task = [cell.cost_per_task_usd for cell in cells if cell.cost_per_task_usd is not None]
    if len(per_task) < len(cells):
        return None
    by_task = [
        {it.task: it.cost_usd for it in cell.task_results if it.cost_usd is not None} for cell in cells
    ]
    shared = sorted(set.intersection(*map(set, by_task)))
    costs = [math.fsum(cell[task] for cell in by_task) for task in shared] or [math.fsum(per_task)]
    arms = project(costs, tasks, study.plan.trials)
    spending = report.spending
    # Calls that name no task are in a cell's cost, but in no task's.
    scale = math.fsum(per_task) / statistics.fmean(costs) if any(costs) else 1.0
    if spending.arms_usd:
        scale *= 1 + ((spending.judge_usd or 0) - (spending.coupled_usd or 0)) / spending.arms_usd
    low, high = building.interval or (building.usd, building.usd)
    bounds = arms.interval and (arms.interval[0] * scale + low, arms.interval[1] * scale + high)
    return Projection(arms.usd * scale + building.usd, bounds)


def _why_no_interval(report: Report) -> str:
    if all(any(it.cost_usd is not None for it in cell.task_results) for cell in report.cells):
        return "For an interval, pilot two or more tasks."
    return NEEDS_TASK_COSTS


def _cost_sentences(study: Study, split: Split, report: Report, projection: Projection | None) -> list[str]:
    episodes = len(study.snapshot.cells) * len(study.tasks(split)) * study.plan.trials
    if projection is None:
        return [
            "The full cost cannot be projected: a cell is unfinished, or some calls have no usage or no "
            "price. For a model that is not listed, give the plan a `price`."
        ]
    bounds = " to ".join(map(numbers.usd, projection.interval or ()))
    sentences = [
        f"The pilot has spent {numbers.usd(report.spending.spent_usd)}. The full study of {episodes:,} "
        f"episodes is projected to cost {numbers.usd(projection.usd)}"
        + (f" (95% interval {bounds})." if bounds else f". {_why_no_interval(report)}")
    ]
    if (cap := study.plan.max_spend) is not None:
        highest = projection.interval[1] if projection.interval else projection.usd
        fit = "is over" if projection.usd > cap else "may pass" if highest > cap else "is within"
        sentences.append(f"That {fit} the cap of {numbers.usd(cap)}.")
    if growing := sorted({cell.arm for cell in study.snapshot.cells if cell.carries_over}):
        sentences.append(
            f"Memory carries over in {', '.join(growing)}, so later tasks may cost more than these did, "
            "which the projection does not allow for. Their pilot episodes do not count toward the full run."
        )
    return sentences


def _stopping_sentence(
    rule: StoppingRule, report: Report, total: float, building: float, memories: Mapping[str, ArmMemories]
) -> str:
    costs = {cell.key: cell.cost_per_task_usd or 0.0 for cell in report.cells}
    fixed = 0.0 if rule.cluster == OWNER else building
    if rule.cluster == OWNER:  # an arm that stops builds no more, so its memories weigh with its tasks
        cells = Counter(cell.arm for cell in costs)
        for cell in costs:
            if own := memories.get(cell.arm):
                episodes = cells[cell.arm] * rule.tasks[-1] * rule.trials
                costs[cell] += statistics.fmean(own.costs) * own.needed / episodes
    usd = [
        numbers.usd(fixed + (total - fixed) * expected_share(rule, costs, gain, SOME_HARM))
        for gain in (0.0, _SMALL_GAIN, _LARGE_GAIN)
    ]
    return (
        f"With stopping, expect about {usd[0]} if no arm gains, {usd[1]} if each gains "
        f"{100 * _SMALL_GAIN:.0f} points, and {usd[2]} at {100 * _LARGE_GAIN:.0f} points (simulated, for one "
        f"trial of independent tasks, of which {SOME_HARM:.0%} are harmed)."
    )


def _cell_row(cell: Cell) -> dict[str, str]:
    return {
        "Cell": cell.label,
        "Passed": f"{cell.passed} of {cell.tasks}",
        "Input tokens": numbers.count(cell.input_tokens),
        "Output tokens": numbers.count(cell.output_tokens),
        "Cost per 1,000 tasks": numbers.per_thousand(cell.cost_per_task_usd),
    }


def _audit(report: Report) -> Section:
    faults = (it for it in report.findings if it.code not in TOO_FEW.values())  # a pilot is one trial
    items = (Item(f"{it.code}: {it.message}", (*it.evidence, it.advice), it.severity) for it in faults)
    skipped = "; ".join(f"{check.code} ({check.reason})" for check in report.checks_not_run)
    found = bullets(items) or paragraph("The audit found nothing.")
    return section("audit", "Audit", found, aside(f"Could not run: {skipped}.") if skipped else None)


def pilot_sections(study: Study, store: Store, split: Split, units: Sequence[Unit]) -> list[Section]:
    """What the pilot of `units` showed, if any of it has been scored."""
    runs = read_study_history(store, study.plan.name).of({unit.identity for unit in units})
    runs = [run for run in runs if run.labels.trial == 1]
    if not any(run.counted_scorings for run in runs):
        return []
    with connect(store, prices=study.prices) as db:
        options = narrowed(db, study.snapshot, split, names(runs))
        report = build_report(db, replace(options, unfinished=tuple(it.key for it in study.snapshot.cells)))
        shows_owners = bool(db.execute("SELECT 1 FROM report_episodes WHERE owner <> '' LIMIT 1").fetchall())
        memories = arm_memories(db, study, split, runs)
    building = _building(study, report, memories)
    projection = _projection(study, split, report, building)
    sentences = _cost_sentences(study, split, report, projection)
    if projection and (rule := study.snapshot.rule_for(split)):
        sentences.append(_stopping_sentence(rule, report, projection.usd, building.usd, memories))
    if report.stand_in:
        sentences.insert(0, "These answers came from a stand-in, not from a language model.")
    power = power_in_words(study, split, shows_owners)
    cells = table([_cell_row(cell) for cell in report.cells])
    return [
        section("pilot", "Cost and power", cells, paragraph(*sentences), paragraph(power)),
        _audit(report),
    ]
