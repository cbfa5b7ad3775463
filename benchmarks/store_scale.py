"""The store at scale: its size, the first sync, the report and the statistics."""

import random
import sys
from collections.abc import AsyncIterator
from itertools import islice, product
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import processes, traffic
from benchmarks.figures import Figure
from memtoll.proxy.accounting.tokens import counter_name
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import Call, Outcome, RunStart, Scoring
from memtoll.proxy.store.writer import Tape

_JSON = (("content-type", "application/json"),)
_RULES = 'truncation_markers = ["[TRUNCATED"]\n[[injected]]\nstart = "Remembered:"'
_WORKERS = 32


def _scoring(run: str, arm: str, budget: int, tasks: list[str]) -> Scoring:
    rng = random.Random(run)
    outcomes = tuple(Outcome(task=task, score=float(rng.random() < 0.5)) for task in tasks)
    return Scoring(run=run, arm=arm, factors={"budget": str(budget)}, outcomes=outcomes)


def write_calls(store: Store, calls: int) -> int:
    """Record two arms by two budgets, as 32 agents at once would; return the bytes of the raw bodies."""
    rng = random.Random(3)
    raw_bytes = 0
    for arm, budget in product(("none", "memory"), (16_000, 128_000)):
        run, factors = f"{arm}-{budget}", {"budget": str(budget)}
        agents = zip(*(traffic.worker(f"{run}/{number}") for number in range(_WORKERS)), strict=True)
        tasks = set()
        with Tape(store, RunStart(run=run, arm=arm, factors=factors, rules=(_RULES,))) as tape:
            for number, turn in enumerate(islice((turn for turns in agents for turn in turns), calls // 4)):
                task, response = turn.task.partition("/")[2], traffic.answer(rng, len(turn.request))
                tasks.add(task)
                raw_bytes += len(turn.request) + len(response)
                tape.append(
                    Call(
                        run=run,
                        arm=arm,
                        factors=factors,
                        task=task,
                        purpose="reflection" if arm == "memory" and number % 5 == 0 else "task",
                        path="/v1/chat/completions",
                        upstream="http://127.0.0.1/v1/chat/completions",
                        request_headers=_JSON,
                        request=turn.request,
                        status=200,
                        response_headers=(*_JSON, ("x-memtoll-stand-in", "1")),
                        response=response,
                        latency_s=rng.random(),
                    )
                )
            tape.append(_scoring(run, arm, budget, sorted(tasks)))
    return raw_bytes


def merely_parse(root: str) -> None:
    """The reference for a sync: decompress every record and parse both bodies, with the same JSON library."""
    for segment in Store.at(root).segments():
        for record in SegmentReader(segment):
            if isinstance(record, Call):
                msgspec.json.decode(record.request)
                msgspec.json.decode(record.response)


def _sync(store: Store) -> processes.Finished:
    return processes.finish(processes.MEMTOLL, "sql", "SELECT 1", "--store", store.root)


def _report(store: Store) -> processes.Finished:
    command = (processes.MEMTOLL, "report", "--baseline", "none", "--format", "json", "--store", store.root)
    return min((processes.finish(*command) for _ in range(2)), key=lambda finished: finished.seconds)


async def sync(scratch: Path) -> AsyncIterator[Figure]:
    store = Store.at(scratch / "store")
    raw = write_calls(store, 100_000)
    code = "import sys, benchmarks.store_scale as scale; scale.merely_parse(sys.argv[1])"
    parses, firsts = [], []
    for _ in range(3):
        store.database.unlink(missing_ok=True)
        parses.append(processes.finish(sys.executable, "-c", code, store.root).seconds)
        firsts.append(_sync(store).seconds)
    parsed, first, again = median(parses), median(firsts), _sync(store).seconds
    tape, database = sum(segment.size for segment in store.segments()), store.database.stat().st_size
    basis = f"{raw / 1e6:,.0f} and {tape / 1e6:,.0f} MB, 100,000 calls"
    yield Figure("Raw bodies against the tape", raw / tape, basis, 30)
    basis = f"the database is {database / 1e6:,.0f} MB"
    yield Figure("Raw bodies against tape and database", raw / (tape + database), basis, 8)
    basis = f"{first:.1f} and {parsed:.1f} s, counting with {counter_name()}; {again:.1f} s with nothing new"
    yield Figure("First sync against merely parsing the tape", first / parsed, basis, at_most=3.5)


async def report(scratch: Path) -> AsyncIterator[Figure]:
    reports = []
    for calls in (100_000, 1_000_000):
        store = Store.at(scratch / str(calls))
        write_calls(store, calls)
        synced = _sync(store)
        reports.append(_report(store))
    small, large = reports
    basis = f"{large.seconds:.1f} and {small.seconds:.1f} s"
    yield Figure(
        "Report on 1,000,000 calls against 100,000", large.seconds / small.seconds, basis, at_most=10
    )
    basis = (
        f"their first sync took {synced.seconds:.0f} s and {synced.peak_mb:,.0f} MB in its largest process"
    )
    yield Figure("Memory of a report on 1,000,000 calls", large.peak_mb, basis, at_most=2000, unit=" MB")


async def statistics(scratch: Path) -> AsyncIterator[Figure]:
    seconds = []
    for tasks in (1_000, 10_000):
        store = Store.at(scratch / str(tasks))
        for arm, budget in product(
            ["none", *(f"arm-{n}" for n in range(15))], (8_000, 16_000, 32_000, 128_000)
        ):
            run = f"{arm}-{budget}"
            with Tape(store, RunStart(run=run)) as tape:
                tape.append(_scoring(run, arm, budget, [f"task-{number}" for number in range(tasks)]))
        _sync(store)
        seconds.append(_report(store).seconds)
    basis = f"{seconds[1]:.1f} and {seconds[0]:.1f} s, 16 arms by 4 budgets"
    yield Figure("Report on 10,000 tasks against 1,000", seconds[1] / seconds[0], basis, at_most=10)
