"""`memtoll show`: one task's calls as a conversation, one call, or an owner's memory over time."""

import json
import textwrap
from collections.abc import Callable, Iterator
from datetime import datetime

import click
from duckdb import DuckDBPyConnection

from memtoll.analyzer.cli import note, runs_option, store_option
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.conversation import Piece, TranscriptCall, Turn
from memtoll.analyzer.db.one_call import calls_starting_with, read_whole_call
from memtoll.analyzer.db.owners import OWNED, OwnerCall, OwnerCell, owner_calls, owner_cells
from memtoll.analyzer.db.transcripts import Episode, episodes_of, transcripts
from memtoll.analyzer.document.numbers import counted, series, usd
from memtoll.analyzer.render.transcript import (
    call_facts,
    episode_summary,
    failure_note,
    repeats_note,
    running_cost,
)
from memtoll.proxy.common.cell import CellKey, cell_label, parse_factors, value_order
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean
from memtoll.proxy.common.text import composed, escape_surrogates, one_line, printable
from memtoll.proxy.store import Store

_LONGEST_PIECE = 1200
_MOST_OWNER_CALLS = 20


@click.command("show")
@click.argument("name", metavar="TASK|CALL|OWNER")
@click.option("--call", "is_call", is_flag=True, help="Take the name as a call's id.")
@click.option("--owner", "is_owner", is_flag=True, help="Take the name as an owner's.")
@click.option("--arm", "arms", multiple=True, metavar="ARM", help="Only this arm. May be repeated.")
@click.option("--factor", "factors", multiple=True, metavar="K=V", help="Only cells with this factor value.")
@click.option("--trial", type=click.IntRange(min=1), metavar="N", help="Only this trial.")
@runs_option
@click.option("--full", is_flag=True, help="Print every prompt whole, with long and repeated messages.")
@store_option
def command(
    name: str,
    is_call: bool,
    is_owner: bool,
    arms: tuple[str, ...],
    factors: tuple[str, ...],
    trial: int | None,
    runs: tuple[str, ...],
    full: bool,
    store: Store,
) -> None:
    """Print a task's calls in every cell and trial, one call, or an owner's memory and cost over time.

    The name is looked for in that order. A call's id may be cut to its first six characters. Each call of a
    task shows the messages that are new since the last one, then the reply. Lines of injected memory begin
    with `+`.
    """
    if is_call and is_owner:
        raise InputError("A name is a call's or an owner's. Give one of --call and --owner.")
    wanted, name = parse_factors(factors), composed(escape_surrogates(name))

    def fits(cell: CellKey) -> bool:
        return (not arms or cell.arm in arms) and wanted.items() <= cell.factors.items()

    with connect(store, runs or None) as db:
        if not (is_call or is_owner) and (episodes := episodes_of(db, [name])):
            _show_task(db, episodes, fits, trial, full)
        elif not is_owner and (ids := calls_starting_with(db, name)):
            _show_call(db, name, ids, full)
        elif not is_call and (cells := owner_cells(db, name)):
            if trial:
                note("--trial has no effect on an owner, whose calls are shown in every trial.")
            _show_owner(db, name, cells, fits, full)
        else:
            raise _unknown(db, name, is_call, is_owner)


def _show_task(
    db: DuckDBPyConnection,
    found: list[Episode],
    fits: Callable[[CellKey], bool],
    trial: int | None,
    full: bool,
) -> None:
    found.sort(key=lambda e: (e.arm, [(name, value_order(value)) for name, value in e.factors.items()]))
    chosen = [episode for episode in found if fits(episode) and trial in (None, episode.trial)]
    if not chosen:
        cells = ", ".join(dict.fromkeys(episode.label for episode in found))
        trials = max(episode.trial or 1 for episode in found)
        raise InputError(
            f"No episode of {found[0].task!r} fits those options. It ran in {cells}, with up to "
            f"{counted(trials, 'trial')}."
        )
    for episode, calls in zip(chosen, transcripts(db, chosen, whole=full), strict=True):
        click.echo("\n".join(_lines(episode, calls, full)))


def _show_call(db: DuckDBPyConnection, start: str, ids: list[str], full: bool) -> None:
    whole = read_whole_call(db, start if start in ids else ids[0])
    if not whole or (len(ids) > 1 and start not in ids):
        raise InputError(f"Several calls begin with {start!r}: {series(ids)}. Give more of the id.")
    row = whole.row
    tags = [f"{key} {row[key]}" for key in ("run", "task", "trial", "owner") if row[key]]
    cell = cell_label(row["arm"], json.loads(row["factors"]))
    click.echo(_title(f"Call {row['call_id']} in {cell}: {', '.join(tags)}"))
    click.echo("\n".join(_call_lines(f"{_time(row['started_at'])} UTC", whole.transcript, full)))


def _show_owner(
    db: DuckDBPyConnection, owner: str, cells: list[OwnerCell], fits: Callable[[CellKey], bool], full: bool
) -> None:
    if not any(map(fits, cells)):
        labels = ", ".join(cell.label for cell in cells)
        raise InputError(f"No call of {owner!r} fits those options. It has calls in {labels}.")
    for cell in filter(fits, cells):
        cost = usd(cell.cost_usd, at_least=cell.cost_unknown)
        click.echo(_title(f"Owner {owner} in {cell.label}: {counted(cell.calls, 'call')}, cost {cost}"))
        calls = owner_calls(db, owner, [cell], cell.calls if full else _MOST_OWNER_CALLS)
        if earlier := cell.calls - len(calls):
            click.echo(f"  ({counted(earlier, 'earlier call')} left out; --full prints them)")
        click.echo("\n".join([*(line for call in reversed(calls) for line in _owner_lines(call, full)), ""]))


def _unknown(db: DuckDBPyConnection, name: str, is_call: bool, is_owner: bool) -> InputError:
    def names(query: str) -> list[str]:
        return [found for (found,) in db.execute(query).fetchall() if found]

    tasks = [] if is_call or is_owner else names("SELECT DISTINCT task FROM episodes ORDER BY 1")
    owners = [] if is_call else names(f"SELECT DISTINCT owner FROM calls WHERE {OWNED} ORDER BY 1")
    what = "call" if is_call else "call of the owner" if is_owner else "task, call or owner"
    advice = "`memtoll view` lists what there is."
    if not (is_call or is_owner or tasks):
        advice += (
            " No call or outcome in the store names a task. Tag calls with the X-Memtoll-Task header, "
            "or record with a preset or a [[task]] rule."
        )
    return InputError(f"There is no {what} {name!r}.{did_you_mean(name, [*tasks, *owners])} {advice}")


def _title(text: str) -> str:
    return click.style(one_line(text), bold=True)


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def _owner_lines(call: OwnerCall, full: bool) -> Iterator[str]:
    facts = [call.call_id, call.purpose, *([f"task {call.task}"] if call.task else [])]
    if call.injected_tokens:
        facts.append(f"{counted(call.injected_tokens, 'token')} of memory")
    facts.append(running_cost(call))
    yield f"  {_time(call.started_at)} {one_line('; '.join(facts))}"
    for sign, text in (("+", "\n".join(call.added)), ("-", "\n".join(call.dropped)), (">", call.written)):
        if text:
            yield click.style(_quoted(Piece(text), sign, full), fg="yellow" if sign == "+" else None)


def _lines(episode: Episode, calls: list[TranscriptCall], full: bool) -> Iterator[str]:
    yield _title(f"{episode.task} in {episode.label}: {episode_summary(episode)}")
    if not calls:
        yield "  No recorded call is tagged with this task."
    for number, call in enumerate(calls, 1):
        yield from _call_lines(f"Call {number}", call, full)
    yield ""


def _call_lines(heading: str, call: TranscriptCall, full: bool) -> Iterator[str]:
    yield f"\n  {_title(f'{heading}, {call.purpose}')}: {one_line('; '.join(call_facts(call)))}"
    if repeats := repeats_note(call):
        yield click.style(f"    ({repeats})", dim=True)
    for turn in call.prompt:
        yield from _turn_lines(turn.role, turn, full)
    if call.removed:
        yield click.style("    memory that was taken out", fg="cyan")
        yield _quoted(Piece(call.removed), "-", full)
    if call.reply:
        yield from _turn_lines("reply", call.reply, full)
    if failure := failure_note(call):
        yield click.style(f"    {one_line(failure)}", fg="red")


def _turn_lines(speaker: str, turn: Turn, full: bool) -> Iterator[str]:
    yield click.style(f"    {speaker}", fg="cyan")
    for piece in turn.pieces:
        yield (
            click.style(_quoted(piece, "+", full), fg="yellow")
            if piece.injected
            else _quoted(piece, "|", full)
        )


def _quoted(piece: Piece, sign: str, full: bool) -> str:
    text = (piece if full else piece.clipped(_LONGEST_PIECE)).text.replace("\r\n", "\n").strip("\n")
    return textwrap.indent(printable(text), f"    {sign} ", lambda _: True)
