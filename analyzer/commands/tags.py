"""`memtoll tags`."""

import shlex
from pathlib import Path

import click

from memtoll.analyzer.cli import group_store_option, note, runs_option, store_option
from memtoll.analyzer.db.connect import connect, require_tape
from memtoll.analyzer.db.maintenance.move import move_to_arm
from memtoll.analyzer.db.suggest.memory import likely_markers, likely_tools
from memtoll.analyzer.db.suggest.purposes import suggest, tagged_frames, untagged_groups
from memtoll.analyzer.db.suggest.starter import starter_file
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.rules.load import load_rules
from memtoll.proxy.rules.purposes import OTHER, UNTAGGED
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Retag
from memtoll.proxy.store.runs import no_such_run, read_runs
from memtoll.proxy.store.writer import add_to_run


@click.group("tags")
@group_store_option
def command() -> None:
    """Suggest rules, or apply them to recorded runs."""


@command.command("suggest")
@runs_option
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="A new file to write.")
@store_option
def suggest_command(runs: tuple[str, ...], output: Path | None, store: Store) -> None:
    """Write starter rules for calls with no purpose, for injected memory and for memory tools.

    Calls are grouped by call site and prompt template, and each group gets a rule with a guessed name.
    """
    if output and output.exists():
        raise InputError(f"{output} exists, and may hold rules of yours. Name a new file.")
    with connect(store, runs or None) as db:
        purposes = suggest(untagged_groups(db), tagged_frames(db))
        markers, tools = likely_markers(db), likely_tools(db)
    if not (purposes or markers or tools):
        note("Every model call has a purpose and no unmarked memory shows, so there is nothing to suggest.")
        return
    text = starter_file(purposes, markers, tools)
    if output is None:
        click.echo(text, nl=False)
        return
    output.write_text(text, encoding="utf-8")
    note(f"Wrote {output}. Check its rules, then run: memtoll tags apply --rules {output}")


@command.command("apply")
@click.option("--rules", "files", metavar="FILE", multiple=True, help="A rules file. Repeatable.")
@click.option("--preset", "presets", metavar="NAME", multiple=True, help="Built-in rules. Repeatable.")
@click.option("--arm", metavar="A", help="Move the runs named by --run to this arm.")
@runs_option
@store_option
def apply_command(
    files: tuple[str, ...], presets: tuple[str, ...], arm: str | None, runs: tuple[str, ...], store: Store
) -> None:
    """Tag recorded runs again, with rules that come before those they were recorded with.

    The rules replace any that an earlier `apply` gave. A marker replaces a recorded one that it overlaps.
    A purpose that a call set for itself stays.

    With --arm, the runs' calls and outcomes move to that arm, as after a mistyped name.
    """
    rules = load_rules(files, presets)
    if arm is not None:
        _move(store, runs, arm.strip())
        if not files and not presets:
            return
    if not files and not presets:
        raise InputError(
            "Name the rules with --rules FILE or --preset NAME. `memtoll tags suggest` writes some."
        )
    require_tape(store)
    roots = {name: run.root for name, run in read_runs(store).items()}
    for run in runs:
        if run not in roots:
            raise no_such_run(run, roots)
    # A lineage is tagged as a whole, because its calls are counted in the run that first made them.
    chosen = {roots[run] if roots[run] in roots else run for run in runs or roots}
    for run in sorted(chosen):
        add_to_run(store, Retag(run=run, rules=rules.texts))

    with connect(store, chosen) as db:
        counts = db.sql(
            "SELECT purpose, count(*) FROM calls WHERE is_model_call AND is_original "
            "GROUP BY purpose ORDER BY count(*) DESC, purpose"
        ).fetchall()
    click.echo(f"Applied the rules to {counted(len(chosen), 'run')}. Calls by purpose:")
    for purpose, calls in counts:
        click.echo(f"  {one_line(purpose):<12} {calls:>8,}")
    if unnamed := sum(calls for purpose, calls in counts if purpose in (OTHER, UNTAGGED)):
        note(
            f"The rules leave {counted(unnamed, 'call')} with no known purpose ({OTHER} or {UNTAGGED}). If "
            "that work is memory's, its cost will be understated. Name it in the rules, as `extraction` if "
            "it writes memory or `retrieval` if it reads it, and apply them again.",
            "Warning",
        )
    if rules.injected or rules.memory_tool:
        given = [*(("--rules", file) for file in files), *(("--preset", name) for name in presets)]
        flags = shlex.join(word for pair in given for word in pair)
        note(f"Later runs do not inherit these rules. Give each of them {flags}, above all the baseline.")
    own = load_rules(files)
    if any(not rule.field for rule in (*own.task, *own.owner)):
        note(
            "an id in a local or a header is read while its call is made, so it only serves later runs.",
            "Note",
        )


def _move(store: Store, runs: tuple[str, ...], arm: str) -> None:
    if not (runs and arm):
        raise InputError("To move a run, name both it and its new arm: --run NAME --arm ARM.")
    require_tape(store)
    if moved := move_to_arm(store, runs, arm):
        click.echo(one_line(f"Moved {', '.join(moved)} to the arm {arm}."))
    else:
        click.echo(one_line(f"Nothing changed: the arm is {arm} already."))
