"""The recorded run: for each task, the one call to ask again."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from memtoll.analyzer.db.connect import connect
from memtoll.harness.ablate.entries import Entry, split_entries
from memtoll.harness.ablate.safety import Skip, hazard
from memtoll.harness.ablate.steps import Steps
from memtoll.proxy.accounting.call import ParsedCall, read_call, request_body
from memtoll.proxy.accounting.recognise import MemoryTurn, Recogniser
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.questions import question_id
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.rules.parts import MemoryParts
from memtoll.proxy.server.http.outgoing import USAGE_OPTION
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call, Retag
from memtoll.proxy.store.runs import calls_of, no_such_run, read_runs
from memtoll.proxy.wire.edit import Edits, Uneditable, edit_request
from memtoll.proxy.wire.requests import parse_request
from memtoll.proxy.wire.types import Message
from memtoll.proxy.wire.values import Object, as_object, read_json

_TASK_CALLS = """
    SELECT call_id, run, arm, factors, task, trial, owner, injected_tokens, injected_usd, stand_in
    FROM step_placed_calls
    WHERE counted AND is_model_call AND NOT is_memory AND NOT builds
        AND purpose <> 'judge' AND api <> 'embeddings' AND outcome = 'ok'
    ORDER BY started_at, call_id
"""


class _Row(NamedTuple):
    id: str
    run: str
    arm: str
    factors: str
    task: str | None
    trial: int | None
    owner: str | None
    injected_tokens: int | None
    injected_usd: float | None
    stand_in: bool

    @property
    def cell(self) -> CellKey:
        return CellKey.of(self.arm, json.loads(self.factors))


class Injection(NamedTuple):
    """One entry in one recorded prompt, with its share of that prompt's injected tokens and dollars."""

    text: str
    tokens: float
    usd: float | None


@dataclass(frozen=True)
class Recorded:
    """A task's last call that holds memory."""

    task: str
    owner: str | None
    call: Call
    reading: ParsedCall
    parts: MemoryParts
    entries: tuple[Entry, ...]
    injected_tokens: int
    libraries: dict[str, str | None]
    rules: Rules
    memory_turn: MemoryTurn | None
    step_tools: frozenset[str] = frozenset()
    """The tools that the run's agent called on the way to its answers."""

    def is_answered_by(self, reply: Message | None) -> bool:
        """Otherwise the agent would have gone on, and what it would have answered is not known."""
        called, recorded = (
            {call.name for call in each.tool_calls} if each else set()
            for each in (reply, self.reading.response.reply)
        )
        return not ((called - recorded) & self.step_tools if recorded else called)

    def body(self, edits: Edits) -> Object:
        """As it went upstream, with these edits. Raises `Uneditable`."""
        fields = as_object(read_json(edit_request(self.reading.api, request_body(self.call), edits)))
        changes = {key: value for key, value in self.call.changes.items() if key != USAGE_OPTION}
        return {k: v for k, v in (fields | changes).items() if v is not None or k not in changes}

    @property
    def question(self) -> str:
        """What the user said last, less any memory."""
        body = edit_request(self.reading.api, request_body(self.call), self.parts.removal())
        messages = parse_request(self.reading.api, self.call.path, body).messages
        return next((message.text for message in reversed(messages) if message.role == "user"), "")


@dataclass
class Source:
    name: str
    """The first run of a lineage, or a cell's label."""
    runs: list[str]
    prices: Prices
    is_stand_in: bool
    """A study ran it on the built-in stand-in, whose address went with that study."""
    expected: dict[str, Any]
    """By task, as its outcomes hold them."""
    tasks: dict[str, Recorded] = field(default_factory=dict)
    skipped: dict[str, Skip] = field(default_factory=dict)
    injections: dict[str, list[Injection]] = field(default_factory=lambda: defaultdict(list))
    """By task, over all of its calls."""


def read_source(store: Store, name: str, prices: Prices) -> Source:
    """`name` is a run's. Or it is a cell's or an arm's, since a study records one cell in many runs."""
    runs = read_runs(store)
    with connect(store, [name] if name in runs else None, prices if prices.dumps() else None) as db:
        rows = [_Row(*row) for row in db.sql(_TASK_CALLS).fetchall()]
        if name not in runs:
            labelled = [row for row in rows if row.cell.label == name]
            if not (chosen := labelled or [row for row in rows if row.arm == name]):
                raise no_such_run(name, runs)
            rows = chosen
        rows = _of_one_cell(rows, name)
        expected = _stored_expected(db, rows[0].cell)
    names = list(dict.fromkeys(row.run for row in rows))
    start = runs[names[-1]].start
    source = Source(
        name=runs[name].root if name in runs else rows[0].cell.label,
        runs=list(dict.fromkeys([*(runs[each].root for each in names), *names])),
        prices=prices if prices.dumps() else Prices.loads(start.prices),
        is_stand_in="study" in start.labels and all(row.stand_in for row in rows),
        expected=expected,
    )
    by_id = {row.id: row for row in rows}
    steps = Steps()
    for run in names:
        for row, recorded in _read_run(store, run, by_id, steps):
            _add(source, row, recorded)
    _keep_answers(source, steps)
    return source


def _of_one_cell(rows: Sequence[_Row], name: str) -> list[_Row]:
    """A run that holds several cells may have memory in only one."""
    cells = {row.cell for row in rows if row.injected_tokens} or {row.cell for row in rows}
    if not cells:
        raise InputError(f"The run {name!r} has no answered task call to ask again. See `memtoll runs`.")
    if len(cells) > 1:
        labels = ", ".join(sorted(repr(cell.label) for cell in cells))
        raise InputError(f"{name!r} holds several cells. Name one in its place: {labels}.")
    return [row for row in rows if row.cell in cells]


def _stored_expected(db: DuckDBPyConnection, cell: CellKey) -> dict[str, Any]:
    query = "SELECT task, arm, factors, detail FROM outcomes WHERE is_current ORDER BY scored_at"
    return {
        task: fields["expected"]
        for task, arm, factors, detail in db.sql(query).fetchall()
        if "expected" in (fields := as_object(read_json(detail or "{}")))
        and CellKey.of(arm, json.loads(factors)) == cell
    }


def _read_run(store: Store, run: str, rows: dict[str, _Row], steps: Steps) -> Iterator[tuple[_Row, Recorded]]:
    """Memory is found as the report finds it, so every call is shown to the recogniser."""
    retags = [record for record in store.records(run) if isinstance(record, Retag)]
    later = max(retags, key=lambda retag: retag.at).rules if retags else ()
    recognisers: dict[str, tuple[Rules, Recogniser]] = {}
    for start, call in calls_of(store, run):
        if start.id not in recognisers:
            rules = parse_rules(later + start.rules)
            recognisers[start.id] = rules, Recogniser(rules, parse_rules(later) if later else None)
        rules, recogniser = recognisers[start.id]
        reading = read_call(call)
        found = recogniser.request(call, reading.request)
        memory_turn = recogniser.response(call, reading, found)
        steps.see(reading.request, reading.response.reply, found.parts.tools)
        if row := rows.pop(call.id, None):
            markers = [*rules.injected, *(each for lib in recogniser.versions for each in lib.injected)]
            recorded = Recorded(
                task=row.task or call.id,
                owner=row.owner,
                call=call,
                reading=reading,
                parts=found.parts,
                entries=split_entries(reading.request.messages, found.parts, markers),
                injected_tokens=row.injected_tokens or 0,
                libraries={library.name: version for library, version in recogniser.versions.items()},
                rules=rules,
                memory_turn=memory_turn,
            )
            yield row, recorded


def _add(source: Source, row: _Row, recorded: Recorded) -> None:
    """A call replaces its task's earlier ones, unless it only saves to memory."""
    if not recorded.parts.spans:  # memory tools that were only offered have told the model nothing
        if recorded.task not in source.tasks:
            source.skipped.setdefault(recorded.task, "no_memory")
        return
    source.injections[recorded.task] += _injections(recorded, row.injected_usd)
    if recorded.memory_turn and recorded.memory_turn.use == "write" and recorded.task in source.tasks:
        return
    try:
        recorded.body(recorded.parts.removal())
        skip = hazard(recorded.body(Edits()), recorded.reading.request)
    except Uneditable:
        skip = "uneditable"
    source.tasks.pop(recorded.task, None)
    source.skipped.pop(recorded.task, None)
    if skip:
        source.skipped[recorded.task] = skip
    else:
        source.tasks[recorded.task] = recorded


def _keep_answers(source: Source, steps: Steps) -> None:
    """Skip the steps. An answer with no task is a task, named by its question."""
    found, source.tasks = source.tasks, {}
    asked: Counter[str] = Counter()
    step_tools = steps.tools
    for task, recorded in found.items():
        if recorded.memory_turn or steps.is_step(recorded.reading.response.reply):
            source.skipped[task] = "tool_turn"
            continue
        name = task
        if task == recorded.call.id:
            question = recorded.question
            asked[first := question_id(question)] += 1
            name = question_id(question, asked[first])
            source.injections[name] = source.injections.pop(task)
        source.tasks[name] = replace(recorded, task=name, step_tools=step_tools)


def _injections(recorded: Recorded, usd: float | None) -> Iterator[Injection]:
    """Headings and markers take their own share, which is no entry's."""
    messages = recorded.reading.request.messages
    spans = ((place, span) for place, each in recorded.parts.spans.items() for span in each)
    whole = sum(count_tokens(messages[place].text[slice(*span)]) for place, span in spans)
    sizes = [count_tokens(messages[entry.place].text[slice(*entry.extent)]) for entry in recorded.entries]
    whole = max(whole, sum(sizes), 1)
    for entry, size in zip(recorded.entries, sizes, strict=True):
        share = size / whole
        yield Injection(entry.text, share * recorded.injected_tokens, None if usd is None else share * usd)
