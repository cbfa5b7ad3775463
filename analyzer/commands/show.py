"""`memtoll show`: one task's calls, as a conversation."""

import textwrap
from collections.abc import Iterator

import click
from duckdb import DuckDBPyConnection

from memtoll.analyzer.cli import runs_option, store_option
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.transcripts import Episode, TranscriptCall, Turn, episodes_of, transcripts
from memtoll.analyzer.document.numbers import counted
from memtoll.analyzer.render.transcript import call_facts, episode_summary, failure_note, repeats_note
from memtoll.proxy.common.cell import parse_factors, value_order
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import composed, escape_surrogates, one_line, printable
from memtoll.proxy.store import Store

_LONGEST_PIECE = 1200


@click.command("show")
@click.argument("task")
@click.option("--arm", "arms", multiple=True, metavar="ARM", help="Only this arm. May be repeated.")
@click.option("--factor", "factors", multiple=True, metavar="K=V", help="Only cells with this factor value.")
@click.option("--trial", type=click.IntRange(min=1), metavar="N", help="Only this trial.")
@runs_option
@click.option("--full", is_flag=True, help="Print every prompt whole, with long and repeated messages.")
@store_option
def command(
    task: str,
    arms: tuple[str, ...],
    factors: tuple[str, ...],
    trial: int | None,
    runs: tuple[str, ...],
    full: bool,
    store: Store,
) -> None:
    """Print a task's calls in every cell and trial.

    Each call shows the messages that are new since the last one, then the reply. Lines of injected memory
    begin with `+`.
    """
    wanted = parse_factors(factors)
    with connect(store, runs or None) as db:
        found = episodes_of(db, [composed(escape_surrogates(task))])
        if not found:
            raise _unknown_task(db, task)
        found.sort(key=lambda e: (e.arm, [(name, value_order(value)) for name, value in e.factors.items()]))
        chosen = [
            episode
            for episode in found
            if (not arms or episode.arm in arms)
            and wanted.items() <= episode.factors.items()
            and trial in (None, episode.trial)
        ]
        if not chosen:
            cells = ", ".join(dict.fromkeys(episode.label for episode in found))
            trials = max(episode.trial or 1 for episode in found)
            raise InputError(
                f"No episode of {task!r} fits those options. It ran in {cells}, with up to "
                f"{counted(trials, 'trial')}."
            )
        for episode, calls in zip(chosen, transcripts(db, chosen, whole=full), strict=True):
            click.echo("\n".join(_lines(episode, calls, full)))


def _unknown_task(db: DuckDBPyConnection, task: str) -> InputError:
    known = [name for (name,) in db.execute("SELECT DISTINCT task FROM episodes ORDER BY task").fetchall()]
    if not known:
        return InputError(
            "No call or outcome in the store names a task. Tag calls with the X-Memtoll-Task header, "
            "or record with a preset or a [[task]] rule."
        )
    return InputError(
        f"There is no task {task!r}.{did_you_mean(task, known)} "
        'List them with: memtoll sql "SELECT DISTINCT task FROM episodes"'
    )


def _lines(episode: Episode, calls: list[TranscriptCall], full: bool) -> Iterator[str]:
    yield click.style(one_line(f"{episode.task} in {episode.label}: {episode_summary(episode)}"), bold=True)
    if not calls:
        yield "  No recorded call is tagged with this task."
    for number, call in enumerate(calls, 1):
        title = click.style(one_line(f"Call {number}, {call.purpose}"), bold=True)
        yield f"\n  {title}: {one_line('; '.join(call_facts(call)))}"
        if repeats := repeats_note(call):
            yield click.style(f"    ({repeats})", dim=True)
        for turn in call.prompt:
            yield from _turn_lines(turn.role, turn, full)
        if call.reply:
            yield from _turn_lines("reply", call.reply, full)
        if failure := failure_note(call):
            yield click.style(f"    {one_line(failure)}", fg="red")
    yield ""


def _turn_lines(speaker: str, turn: Turn, full: bool) -> Iterator[str]:
    yield click.style(f"    {speaker}", fg="cyan")
    for piece in turn.pieces:
        text = (piece if full else piece.clipped(_LONGEST_PIECE)).text.replace("\r\n", "\n").strip("\n")
        lines = textwrap.indent(printable(text), "    + " if piece.injected else "    | ", lambda _: True)
        yield click.style(lines, fg="yellow") if piece.injected else lines
