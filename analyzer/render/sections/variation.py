"""How the gain varies: along a factor, and between groups of tasks."""

from collections import defaultdict
from collections.abc import Sequence

from memtoll.analyzer.document.blocks import Column, Section, TableBlock
from memtoll.analyzer.document.numbers import (
    ABSENT,
    count,
    counted,
    p_clause,
    p_value,
    percent,
    points,
    points_range,
    series,
)
from memtoll.analyzer.render.sections import OptionalText, aside, section, table
from memtoll.analyzer.render.sections.outcomes import effect_columns
from memtoll.analyzer.report.gains.verdicts import as_scored, extremes, shown_sign
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.gains import Contrast, Level, RatesBy, Stratum
from memtoll.analyzer.stats import ALPHA
from memtoll.proxy.common.cell import CellKey, cell_label

_MOST_VALUES_ACROSS = 8


def _subject(contrast: Contrast) -> str:
    return cell_label(contrast.arm, contrast.factors)


def _by_series(report: Report) -> list[list[Contrast]]:
    """The contrasts of one arm along one factor, which come in the order of their values."""
    groups = defaultdict(list)
    for contrast in report.contrasts:
        groups[contrast.factor, _subject(contrast)].append(contrast)
    return list(groups.values())


def _span(group: list[Contrast]) -> Contrast:
    return [contrast for contrast in group if contrast.from_value == group[0].from_value][-1]


def _steps_and_span(group: list[Contrast]) -> list[Contrast]:
    steps: dict[str, Contrast] = {}
    for contrast in group:
        steps.setdefault(contrast.from_value, contrast)
    return [*steps.values(), *([_span(group)] if len(group) > 1 else [])]


def _doubt(report: Report, c: Contrast, rivals: Sequence[float]) -> str:
    if not (sign := shown_sign(as_scored(c), rivals)):
        return f", {'but' if (c.p or 0) < ALPHA else 'so'} it could be chance"
    if any(shown_sign(reading, rivals) != sign for reading in extremes(c)):
        return ", but missing scores could undo it"
    own = (it for comparison in report.comparisons if comparison.arm == c.arm for it in comparison.caveats)
    codes = dict.fromkeys(finding.code for finding in own if finding.severity == "serious")
    return f", but see {series(codes)} in the audit" if codes else ""


def largest_change(report: Report) -> str | None:
    """A sentence on the gain that moves most from one end of a factor to the other."""
    spans = [_span(group) for group in _by_series(report)]
    c = max(spans, key=lambda contrast: abs(contrast.change), default=None)
    if c is None or not c.change:
        return None
    sureness = [f"the largest of {len(spans):,} changes"] if len(spans) > 1 else []
    if c.p is None:
        sureness.append(f"{'stopped early' if c.interval else 'one cluster'}, so descriptive only")
    else:
        sureness.append(p_clause(c.p) + _doubt(report, c, rivals=[1.0] * (len(spans) - 1)))
    in_tasks = not report.settings.graded and all(cell.trials <= 1 for cell in report.cells)

    def move(change: float) -> str:
        tasks = counted(round(abs(change) * c.tasks), "task")
        size = tasks if in_tasks else f"{100 * abs(change):.1f} points"
        return f"{'rises' if change > 0 else 'falls'} by {size}" if change else "stays level"

    trend = f"{'grows' if c.change > 0 else 'shrinks'} by {100 * abs(c.change):.1f} points"
    return (
        f"From {c.factor}={c.from_value} to {c.to_value}, the gain of {_subject(c)} {trend} "
        f"({'; '.join(sureness)}): the baseline {move(c.baseline_change)} and {c.arm} {move(c.arm_change)}."
    )


def _contrast_row(c: Contrast, usual_tasks: set[int]) -> dict[str, OptionalText]:
    return {
        "Arm": _subject(c),
        f"Step of {c.factor}": f"{c.from_value} to {c.to_value}",
        "Tasks": usual_tasks != {c.tasks} and count(c.tasks),
        "Gain before": points(c.gain_from),
        "Gain after": points(c.gain_to),
        "Change": points(c.change),
        "95% interval": c.interval and points_range(c.interval),
        "p": c.p is not None and p_value(c.p),
        "Baseline's move": points(c.baseline_change),
        "Arm's move": points(c.arm_change),
    }


def contrasts(report: Report) -> Section:
    shown: dict[str, list[Contrast]] = defaultdict(list)
    for group in _by_series(report):
        shown[group[0].factor] += _steps_and_span(group)
    tasks = {comparison.tasks for comparison in report.comparisons}
    tables = [
        table([_contrast_row(c, tasks) for c in rows], words=[f"Step of {factor}"])
        for factor, rows in shown.items()
    ]
    return section(
        "contrasts",
        f"How the gain changes with {series(shown) or 'the factors'}",
        *tables,
        aside(
            bool(tables)
            and "The change is the arm's move minus the baseline's, on the tasks scored at both values.",
            any(c.p is not None for c in report.contrasts)
            and "These p-values are not adjusted for their number.",
        ),
        _levels(report),
    )


def _levels(report: Report) -> TableBlock | None:
    if len(report.levels) < 2 or len(report.comparisons) == len(report.levels):
        return None

    def names(cells: Sequence[CellKey], level: Level) -> str:
        return series(cell_label(c.arm, dict(c.factors.items() - level.factors.items())) for c in cells)

    rows = [
        {
            "At": " ".join(f"{name}={value}" for name, value in level.factors.items()),
            "Best gain": points(level.best_gain),
            "Best arm": names(level.best, level),
            "Estimate below the baseline": names(level.below_baseline, level) or "no arm",
        }
        for level in report.levels
    ]
    return table(rows, words=["Best arm", "Estimate below the baseline"])


def _value(value: str | None) -> str:
    return "(not given)" if value is None else value


def _rates_table(attribute: str, found: Sequence[RatesBy]) -> TableBlock | None:
    """A row for each cell and a column for each value, as papers have it; or the reverse for many values."""
    if not found:
        return None
    values = list(dict.fromkeys(at.value for cell in found for at in cell.rates))
    titles = (*map(_value, values), f"Mean over {attribute}")
    lines = {}
    for cell in found:
        rates = {at.value: percent(at.rate) for at in cell.rates}
        lines[cell.label] = (*(rates.get(value, ABSENT) for value in values), percent(cell.mean))
    grid = [("Cell", *titles), *((label, *entries) for label, entries in lines.items())]
    if len(values) > _MOST_VALUES_ACROSS:
        grid = list(zip((attribute, *titles), *grid[1:], strict=True))
    columns = tuple(Column(title, numeric=place > 0) for place, title in enumerate(grid[0]))
    return TableBlock(
        columns, tuple(grid[1:]), f"By {attribute}: each cell's rate, on the tasks that all scored"
    )


def _strata_table(attribute: str, found: Sequence[Stratum], compact: bool) -> TableBlock | None:
    """A row for each stratum; or, if `compact`, a row for each cell and a column for each value."""
    named = [(_value(stratum.value), stratum) for stratum in found]
    values = dict.fromkeys(value for value, _ in named)
    if not compact or len(values) > _MOST_VALUES_ACROSS or "Cell" in values:
        in_part = any(s.lowered != s.harmed for s in found)
        rows = [
            {"Cell": s.label, f"By {attribute}": value}
            | {"Baseline": percent(s.baseline_rate), "Arm": percent(s.arm_rate)}
            | effect_columns(s, in_part)
            for value, s in named
        ]
        return table(rows, words=[f"By {attribute}"])
    across: dict[CellKey, dict[str, OptionalText]] = {s.key: {"Cell": s.label, **values} for s in found}
    for value, s in named:
        across[s.key][value] = f"{points(s.gain)} ({s.tasks:,})"
    return table(
        list(across.values()), caption=f"By {attribute}: the gain in points (and the number of tasks)"
    )


def strata(report: Report, compact: bool) -> Section:
    named = [it.attribute for it in report.rates_by] + [it.attribute for it in report.strata]
    attributes = list(dict.fromkeys(named))
    tables = []
    for attribute in attributes:
        tables.append(_rates_table(attribute, [it for it in report.rates_by if it.attribute == attribute]))
        tables.append(
            _strata_table(attribute, [s for s in report.strata if s.attribute == attribute], compact)
        )
    held_out = report.settings.tier_trials
    return section(
        "strata",
        f"{'Gain' if report.strata else 'Success'} by {series(attributes)}",
        *tables,
        aside(
            bool(tables)
            and "These splits describe the data. They are not adjusted, and carry no verdict. "
            "A mean over values gives each the same weight, however many tasks it has.",
            bool(tables and held_out)
            and f"Tiers come from the baseline's trial{'s' if len(held_out) > 1 else ''} "
            f"{series(map(str, held_out))}, which no other figure of success uses: easy is a mean of two "
            "thirds or more, and hard one third or less.",
        ),
    )
