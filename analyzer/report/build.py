"""From an open store to a report."""

from typing import Any, cast

from duckdb import DuckDBPyConnection
from msgspec import Struct
from msgspec.structs import asdict

from memtoll.analyzer.audit.finding import Scope
from memtoll.analyzer.audit.run import audit
from memtoll.analyzer.db.answers import METRIC_PREFIX, judges
from memtoll.analyzer.db.snapshot import views_as_tables
from memtoll.analyzer.report.cells import describe_cells, pool_arms
from memtoll.analyzer.report.costs.purposes import load_costs, load_task_costs
from memtoll.analyzer.report.costs.ratios import complete_ratios
from memtoll.analyzer.report.costs.sharing import load_sharing
from memtoll.analyzer.report.costs.spending import load_builds, load_prices, load_spending
from memtoll.analyzer.report.data.attributes import Attributes
from memtoll.analyzer.report.data.grid import load_grid
from memtoll.analyzer.report.data.history import carried_over, only_first_tasks, provisional, study_notes
from memtoll.analyzer.report.data.loaded import ReportData
from memtoll.analyzer.report.data.outages import outage_findings
from memtoll.analyzer.report.data.pairing import select
from memtoll.analyzer.report.data.trials import load_early_trials
from memtoll.analyzer.report.data.units import choose_units
from memtoll.analyzer.report.gains import caveats
from memtoll.analyzer.report.gains.comparisons import compare
from memtoll.analyzer.report.gains.contrasts import contrast_gains, rank_levels
from memtoll.analyzer.report.gains.dependence import Dependence, load_questions
from memtoll.analyzer.report.gains.judging import load_judge_checks
from memtoll.analyzer.report.gains.strata import rates_by, stratify
from memtoll.analyzer.report.model import Report, ReportSettings
from memtoll.analyzer.report.model.cells import TaskResult
from memtoll.analyzer.report.options import SCORE, TIER, ReportOptions
from memtoll.analyzer.report.recommendation.rule import select_arm
from memtoll.analyzer.report.recommendation.wording import with_answer
from memtoll.analyzer.report.repeats.episodes import load_repeated
from memtoll.analyzer.report.repeats.gains import repeated_gains
from memtoll.analyzer.report.repeats.learning import measure_learning
from memtoll.analyzer.report.stopping.decisions import load_looks
from memtoll.analyzer.report.stopping.rule import with_recorded_rule
from memtoll.analyzer.report.stopping.savings import savings, tasks_needed
from memtoll.analyzer.report.toll.calls import gather_calls
from memtoll.analyzer.report.toll.parts import load_libraries, with_tolls
from memtoll.analyzer.report.toll.writing import load_writing


def build_report(db: DuckDBPyConnection, options: ReportOptions) -> Report:
    """The same data and options always give the same report. Leaves temporary tables named `report_*`."""
    with views_as_tables(db):
        return _build(db, with_recorded_rule(db, options))


def _build(db: DuckDBPyConnection, options: ReportOptions) -> Report:
    selection = select(db, options)
    grid = load_grid(db, selection.cells, options)
    store_spending = load_spending(db)

    attributes = Attributes(db, grid, selection, options)
    held_out = [TIER] if options.tier_trials else []
    by = {name: attributes.values(name) for name in (*options.by, *held_out)}
    units = choose_units(grid, attributes, options)

    early_trials = load_early_trials(db, grid, options)

    gather_calls(db)
    costs = load_costs(db, len(selection.cells), options)
    data = ReportData(
        options=options,
        cells=selection.cells,
        grid=grid,
        costs=costs,
        sharing=load_sharing(db, grid),
        units=units,
        early_trials=early_trials,
        looks=load_looks(db, options, selection, grid, units, early_trials),
        carrying=carried_over(db, selection.cells, units.name, options),
        repeated=load_repeated(db, grid, options),
    )
    cells = with_tolls(db, describe_cells(data), costs)
    scored_pairs = [(base, arm) for base, arm in selection.pairs if cells[base].tasks and cells[arm].tasks]
    comparisons = compare(data, scored_pairs)
    builds = load_builds(db, cells, comparisons, options.uses)
    comparisons = complete_ratios(data, scored_pairs, comparisons, builds)

    groupings = attributes.groupings()
    dependence = Dependence(
        data, scored_pairs, comparisons, attributes.owners(), groupings, load_questions(db)
    )
    doubts = list(caveats.read_backwards(db, selection.cells, options))
    doubts += outage_findings(db, selection.cells)
    doubts += dependence.findings()
    waiting = provisional(db, selection.cells, options, tasks_needed(data, selection.pairs))
    doubts += waiting
    unfinished = {cell for finding in waiting for cell in finding.cells}
    scope = Scope(
        cells=selection.cells,
        pairs=selection.pairs,
        unrun={pair: grid.names(~look.tasks) for pair, look in data.looks.items()},
        tiers={name: values for name, values in by.items() if name not in held_out},
        clusters=units.values,
        groupings=groupings,
        found=caveats.for_audit([*(caveat for c in comparisons for caveat in c.caveats), *doubts]),
        only_first_tasks=only_first_tasks(db, selection.cells, options, attributes, unfinished),
        is_finished=options.unfinished == (),
        baseline_assumed=selection.choice == "name",
        first_edition=options.methods < 2,
        rejudged=options.metric in [METRIC_PREFIX + judge for judge in judges(db)],
        scores_from_report=options.methods >= 2,
    )
    checks = audit(db, scope)
    comparisons = caveats.beside(comparisons, [*checks.findings, *doubts])

    rejudged, corrected = load_judge_checks(db, data, scored_pairs)

    report = Report(
        title=options.title,
        stand_in=store_spending.stand_in,
        notes=(*options.notes, *study_notes(db, options)),
        baseline=selection.baseline,
        baseline_choice=selection.choice,
        head_to_head=selection.head_to_head,
        settings=ReportSettings(
            metric=options.metric or SCORE,
            score_range=options.score_range,
            pass_mark=options.effective_pass_mark,
            graded=grid.graded,
            interval=options.interval,
            seed=options.seed,
            margin=options.margin,
            cluster=units.name,
            large_clusters=units.large,
            errors_fail=options.errors_fail,
            lower_is_better=bool(options.lower_is_better),
            tier_trials=options.tier_trials,
        ),
        cells=cells,
        comparisons=comparisons,
        uncompared=selection.uncompared,
        stopping=savings(data, selection.pairs, cells, builds),
        rejudged=rejudged,
        corrected=corrected,
        repeats=tuple(repeated_gains(data, scored_pairs, comparisons)),
        learning=tuple(measure_learning(data, scored_pairs)),
        contrasts=contrast_gains(data, scored_pairs),
        levels=rank_levels(selection.cells, comparisons),
        strata=stratify(data, scored_pairs, by),
        rates_by=rates_by(data, scored_pairs, by),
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
    report = cast(Report, _rounded(report))
    return with_answer(report, select_arm(data, scored_pairs, report), options.controls)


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
