"""From an open store to a report."""

from typing import Any, cast

import numpy as np
from duckdb import DuckDBPyConnection
from msgspec import Struct
from msgspec.structs import asdict

from memtoll.analyzer.audit.finding import Scope
from memtoll.analyzer.audit.run import audit
from memtoll.analyzer.report.attributes import Attributes
from memtoll.analyzer.report.cells import describe_cells, pool_arms
from memtoll.analyzer.report.comparisons import compare, stratify
from memtoll.analyzer.report.contrasts import contrast_gains, rank_levels
from memtoll.analyzer.report.costs import load_costs, load_task_costs
from memtoll.analyzer.report.data import ReportData
from memtoll.analyzer.report.grid import load_grid
from memtoll.analyzer.report.model import Report, ReportSettings, TaskResult
from memtoll.analyzer.report.options import SCORE, TIER, ReportOptions
from memtoll.analyzer.report.pairing import select
from memtoll.analyzer.report.ratios import complete_ratios
from memtoll.analyzer.report.sharing import load_sharing
from memtoll.analyzer.report.spending import load_builds, load_prices, load_spending
from memtoll.analyzer.report.toll.calls import gather_calls
from memtoll.analyzer.report.toll.parts import load_libraries, with_tolls
from memtoll.analyzer.report.toll.writing import load_writing


def build_report(db: DuckDBPyConnection, options: ReportOptions) -> Report:
    """The same data and options always give the same report. Leaves temporary tables named `report_*`."""
    selection = select(db, options)
    grid = load_grid(db, selection.cells, options)
    store_spending = load_spending(db)

    attributes = Attributes(db, grid, selection, options)
    held_out = [TIER] if options.tier_trials else []
    by = {name: attributes.values(name) for name in (*options.by, *held_out)}
    clusters = attributes.clusters(options.cluster) if options.cluster else {}
    numbered = np.unique([clusters.get(task, "") for task in grid.tasks], return_inverse=True)[1]

    gather_calls(db)
    costs = load_costs(db, len(selection.cells), options)
    data = ReportData(
        options, selection.cells, grid, costs, load_sharing(db, grid), numbered if options.cluster else None
    )
    cells = with_tolls(db, describe_cells(data), costs)
    scored_pairs = [(base, arm) for base, arm in selection.pairs if cells[base].tasks and cells[arm].tasks]
    comparisons = compare(data, scored_pairs)
    builds = load_builds(db, cells, comparisons, options.uses)
    comparisons = complete_ratios(data, scored_pairs, comparisons, builds)

    tiers = {name: values for name, values in by.items() if name not in held_out}
    checks = audit(db, Scope(cells=selection.cells, pairs=selection.pairs, tiers=tiers, clusters=clusters))

    report = Report(
        title=options.title,
        stand_in=store_spending.stand_in,
        notes=options.notes,
        baseline=selection.baseline,
        baseline_choice=selection.choice,
        settings=ReportSettings(
            metric=options.metric or SCORE,
            score_range=options.score_range,
            pass_mark=options.effective_pass_mark,
            graded=grid.graded,
            interval=options.interval,
            seed=options.seed,
            margin=options.margin,
            cluster=options.cluster,
            tier_trials=options.tier_trials,
        ),
        cells=cells,
        comparisons=comparisons,
        uncompared=selection.uncompared,
        contrasts=contrast_gains(data, scored_pairs),
        levels=rank_levels(selection.cells, comparisons),
        strata=stratify(data, scored_pairs, by),
        arms=pool_arms(data, scored_pairs),
        libraries=load_libraries(db),
        writing=load_writing(db, data, scored_pairs),
        builds=builds,
        task_costs=load_task_costs(db, selection.cells) if options.per_task else (),
        prices=load_prices(db, cells, store_spending),
        spending=store_spending.spending,
        findings=checks.findings,
        checks_not_run=checks.not_run,
        checks_passed=checks.passed,
        sections=options.sections,
    )
    return cast(Report, _rounded(report))


def _rounded(part: Any) -> Any:
    """Round to 12 significant figures, which drops the digits that differ between machines."""
    if isinstance(part, float):
        return float(f"{part:.12g}") + 0.0  # adding zero turns -0.0 into 0.0
    if isinstance(part, Struct):
        return type(part)(**_rounded(asdict(part)))
    if isinstance(part, dict):
        return {key: _rounded(value) for key, value in part.items()}
    if isinstance(part, tuple) and part and not isinstance(part[0], str | TaskResult):  # rounded in bulk
        return tuple(map(_rounded, part))
    return part
