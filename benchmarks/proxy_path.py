"""The proxy in the request path: throughput, added latency, replay, many streams and memory."""

import asyncio
import resource
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

from benchmarks import loopback, processes, traffic
from benchmarks.figures import Figure
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call

_ROUNDS = 15
_REQUESTS = 3200


def _recorded(store: Path, run: str) -> int:
    return sum(isinstance(record, Call) for record in Store.at(store).records(run))


async def _race(contenders: dict[str, tuple[processes.Server, int]]) -> dict[str, list[float]]:
    """Requests a second, in short rounds by turns, so that a drift in the machine's speed touches all."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(_ROUNDS + 1):
        for name, (server, requests) in contenders.items():
            rates[name].append(await loopback.throughput(server.port, requests, f"round-{number}"))
    return {name: each[1:] for name, each in rates.items()}  # the first round warms up


def _ratio(what: str, ours: list[float], theirs: list[float], target: float) -> Figure:
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    low, middle, high = quantiles(ratios)
    basis = f"{median(ours):,.0f} and {median(theirs):,.0f} a second; quartiles {low:.3g} and {high:.3g}"
    return Figure(what, middle, basis, target)


async def throughput(scratch: Path) -> AsyncIterator[Figure]:
    store = scratch / "store"
    async with loopback.serve() as upstream, AsyncExitStack() as stack:
        start = stack.enter_context
        contenders = {
            "a bare relay": (start(processes.bare_relay(upstream.port)), _REQUESTS),
            "record": (start(processes.recorder(upstream.port, store)), _REQUESTS),
        }
        for name, program, peer, requests in (
            ("`mitmdump -w`", processes.MITMDUMP, processes.mitmdump, 640),
            ("LiteLLM", processes.LITELLM, processes.litellm, 96),
        ):
            if program.exists():
                contenders[name] = start(peer(upstream.port, scratch)), requests
            else:
                print(f"{name} is left out: `make bench` installs it.", file=sys.stderr)
        rates = await _race(contenders)
        assert _recorded(store, "bench") == (_ROUNDS + 1) * _REQUESTS
        for name, target in (("a bare relay", 0.6), ("`mitmdump -w`", 4), ("LiteLLM", 50)):
            if name in rates:
                yield _ratio(f"Throughput against {name}", rates["record"], rates[name], target)
        replaying = start(processes.replayer(store, "bench")), _REQUESTS
        rates = await _race({"replay": replaying, "record": contenders["record"]})
        yield _ratio("Replay against recording", rates["replay"], rates["record"], 1)


async def cap(scratch: Path) -> AsyncIterator[Figure]:
    async with loopback.serve() as upstream, AsyncExitStack() as stack:
        start, far_off = stack.enter_context, ("--max-spend", "10000")
        capped = start(processes.recorder(upstream.port, scratch / "capped", "bench", *far_off))
        free = start(processes.recorder(upstream.port, scratch / "free"))
        rates = await _race({"capped": (capped, _REQUESTS), "free": (free, _REQUESTS)})
    assert _recorded(scratch / "capped", "bench") == (_ROUNDS + 1) * _REQUESTS
    yield _ratio("Throughput with a far-off cap against none", rates["capped"], rates["free"], 0.8)


async def latency(scratch: Path) -> AsyncIterator[Figure]:
    async with loopback.serve() as upstream, AsyncExitStack() as stack:
        upstream.pause_s = 0.001
        bare = stack.enter_context(processes.bare_relay(upstream.port))
        ours = stack.enter_context(processes.recorder(upstream.port, scratch / "store"))
        ports = (upstream.port, bare.port, ours.port)
        clients = [await stack.enter_async_context(loopback.client(port)) for port in ports]
        for what, stream, requests in (
            ("Added latency", False, 3000),
            ("Added time to a first chunk", True, 400),
        ):
            turns = traffic.worker(what.replace(" ", "-"), stream=stream)
            times: list[list[float]] = [[], [], []]
            for _ in range(requests):
                turn = next(turns)
                for client, taken in zip(clients, times, strict=True):
                    taken.append((await client.send(turn)).arrivals_s[0] * 1e6)
            direct, relayed, recorded = map(median, times)
            basis = f"{recorded - direct:.0f} and {relayed - direct:.0f} µs, medians"
            yield Figure(
                f"{what} against a bare relay's", (recorded - direct) / (relayed - direct), basis, at_most=2
            )


async def streams(scratch: Path) -> AsyncIterator[Figure]:
    """Events leave the upstream half a second apart. A stream is held back if a gap is twice that."""
    count, pause_s = 1000, 0.5
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))

    async def listen(port: int, number: int) -> bool:
        turn = list(traffic.conversation(f"slow-{number}", stream=True))[traffic.TURNS // 2]
        async with loopback.client(port) as client:
            answer = await client.send(turn)
        first, gaps = answer.arrivals_s[0], [late - early for early, late in pairwise(answer.arrivals_s)]
        return answer.body.count(b"data: ") == 23 and first < 4 * pause_s and max(gaps) < 2 * pause_s

    async with loopback.serve() as upstream, asyncio.timeout(120):
        upstream.deltas, upstream.pause_s = 20, pause_s
        with processes.recorder(upstream.port, scratch / "store") as server:
            on_time = sum(await asyncio.gather(*(listen(server.port, number) for number in range(count))))
            peak = server.peak_mb()
    recorded = _recorded(scratch / "store", "bench")
    basis = f"{on_time:,} whole and on time, {recorded:,} recorded"
    yield Figure(
        "Of 1,000 slow streams, lost or held back", 2 * count - on_time - recorded, basis, at_most=0, unit=""
    )
    yield Figure("Memory with 1,000 slow streams", peak, "peak resident", at_most=250, unit=" MB")


async def memory(scratch: Path) -> AsyncIterator[Figure]:
    async def replay_peak(store: Path) -> float:
        with processes.replayer(store, "small") as server:
            await loopback.throughput(server.port, 3200, "small")
            return server.peak_mb()

    store = scratch / "store"
    async with loopback.serve() as upstream:
        with processes.recorder(upstream.port, store, "small") as server:
            await loopback.throughput(server.port, 3200, "small")
        alone = await replay_peak(store)
        with processes.recorder(upstream.port, store) as server:
            await loopback.throughput(server.port, 20_000, "early")
            early = server.peak_mb()
            await loopback.throughput(server.port, 180_000, "late")
            late = server.peak_mb()
    yield Figure("Memory after 200,000 calls", late, f"{early:.0f} MB after 20,000", at_most=150, unit=" MB")
    among = await replay_peak(store)
    basis = f"{among:.0f} and {alone:.0f} MB, replaying 3,200"
    yield Figure("Replay's memory with 200,000 other calls in the store", among / alone, basis, at_most=1.1)


async def start_up(scratch: Path) -> AsyncIterator[Figure]:
    references, helps, readies = [], [], []
    for number in range(9):
        references.append(processes.finish(sys.executable, "-c", "import aiohttp").seconds)
        helps.append(processes.finish(processes.MEMTOLL, "--help").seconds)
        async with loopback.serve() as upstream:
            with processes.recorder(upstream.port, scratch / "store", f"run-{number}") as server:
                async with loopback.client(server.port) as client:
                    first = await client.send(next(traffic.worker("first")))
        readies.append(server.ready_s + first.arrivals_s[0])
    reference = median(references)
    for what, times, target in (("`memtoll --help`", helps, 2), ("Proxy's first answer", readies, 4)):
        basis = f"{median(times):.2f} and {reference:.2f} s"
        yield Figure(f"{what} against `import aiohttp`", median(times) / reference, basis, at_most=target)
