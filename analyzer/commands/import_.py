"""`memtoll import`."""

import shlex
from collections.abc import Iterator
from typing import Any

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.results.matchers import MATCHERS
from memtoll.analyzer.results.read import ResultFiles, read_results
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.proxy.accounting.job_calls import job_calls
from memtoll.proxy.common.cell import cell_label, parse_factors
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.store import Store
from memtoll.proxy.store.runs import calls_of, read_run, recording_runs


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--arm", required=True, metavar="A", help="The arm that these results are for.")
@click.option("--factor", "settings", multiple=True, metavar="K=V", help="A factor of the cell. Repeatable.")
@click.option("--trial", type=int, metavar="N", help="Their trial.  [default: each task's next]")
@click.option("--run", metavar="NAME", help="Their run.  [default: the cell's unscored run, else a new one]")
@click.option("--task-column", metavar="C", help="The column of task ids.")
@click.option("--score-column", metavar="C", help="The column of scores.")
@click.option("--trial-column", metavar="C", help="The column that tells a task's trials apart.")
@click.option("--owner-column", metavar="C", help="The column that says whose memory each task used.")
@click.option("--records", metavar="PATH", help="Where the rows are in a JSON file, such as results.details.")
@click.option("--where", multiple=True, metavar="C=V", help="Read only rows with this value. Repeatable.")
@click.option("--answer-column", metavar="C", help="The column of given answers, to score them on import.")
@click.option("--expected-column", metavar="C", help="The column of expected answers.")
@click.option("--match", metavar="M", help=f"How to score: {', '.join(MATCHERS)}.  [default: normalised]")
@click.option("--encoding", metavar="NAME", help="The files' encoding, such as cp1252.  [default: detected]")
@store_option
def command(files: tuple[str, ...], arm: str, settings: tuple[str, ...], store: Store, **more: Any) -> None:
    """Add per-task outcomes from a result file.

    FILE is CSV, TSV, xlsx, JSON or JSON Lines with a score and a task id or question in each row, or a result
    file of Inspect, lm-eval, promptfoo, tau2-bench, EvoMemBench or BFCL. Several files, or a glob, are read
    as one run. Importing the same results again changes nothing.

    \b
    Example:
      memtoll import results.csv --arm ace --factor budget=16000
    """
    factors = parse_factors(settings)
    trial, run = more.pop("trial"), more.pop("run")
    results = read_results(files, **more)
    imported = import_outcomes(
        store,
        results.outcomes,
        arm=arm.strip(),
        factors=factors,
        trial=trial,
        run=run,
        source=results.source,
        trial_labels=results.trial_labels,
        first_reading=results.first_reading,
    )
    cell = cell_label(arm, factors)
    where = f"{'the new run' if imported.is_new_run else 'the run'} {imported.run}"
    if not imported.changed:
        click.echo(one_line(f"Nothing changed: {cell} already has these outcomes, in {where}."))
        note("If they are another trial, give --trial; if they are for a recorded run, give --run.")
        return
    count = counted(len(results.outcomes), "outcome")
    click.echo(one_line(f"Imported {count} for {cell} into {where}."))
    for label, text in _summary(results):
        click.echo(f"  {label:<11} {one_line(text)}")
    for message in (*results.notes, *imported.notes):
        note(message, "Note")
    if results.encoding_guessed:
        note("To choose the encoding yourself, give --encoding.")
    _warn_of_outside_faults(store, imported.run, arm.strip(), results)


def _warn_of_outside_faults(store: Store, run: str, arm: str, results: ResultFiles) -> None:
    """A runner writes a task down as failed when the gateway or the cap cut it off."""
    runs = recording_runs(store, [run])
    # A resume repeats the calls that were answered before it.
    calls = (call for _, call in calls_of(store, runs[-1]) if call.arm in (arm, None))
    last = read_run(store, runs[-1])
    cut_off = job_calls(calls, parse_rules(last.start.rules if last else ())).cut_off_among(results.outcomes)
    failed = {outcome.task for outcome in results.outcomes if outcome.score is not None and outcome.score < 1}
    if tasks := sorted(failed & cut_off.keys()):
        what = f"{counted(len(tasks), 'task')} did not pass after a fault that was not the arm's."
        why = f"For {one_line(tasks[0])}, {cut_off[tasks[0]]}."
    elif failed and None in cut_off:
        what, why = "Some failures may not be the arm's.", f"In this run, {cut_off[None]}."
    else:
        return
    resume = f"memtoll proxy --replay {shlex.quote(runs[0])} --on-miss record"
    note(f"{what} {why} To mend that, run the agent again through `{resume}`, and import again.", "Warning")


def _summary(results: ResultFiles) -> Iterator[tuple[str, str]]:
    """What was read, so that a misreading shows at once."""
    outcomes = results.outcomes
    yield "read", f"{results.source} ({results.format})"
    yield "columns", ", ".join(f"{role} = {column}" for role, column in results.columns.items())
    yield "scores", results.describe_scores()
    if with_tokens := sum(outcome.tokens is not None for outcome in outcomes):
        yield "tokens", f"the runner's own counts, for {with_tokens} of {len(outcomes)}"
    if metrics := sorted({name for outcome in outcomes for name in outcome.metrics}):
        yield "metrics", ", ".join(metrics)
    if attributes := sorted({name for outcome in outcomes for name in outcome.attributes}):
        yield "attributes", ", ".join(attributes)
