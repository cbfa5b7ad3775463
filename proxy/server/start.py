"""Starting and stopping a proxy from ordinary threaded code. Each has its own thread and event loop."""

import asyncio
import functools
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

import uvloop

from memtoll.proxy.common.cell import new_run_name
from memtoll.proxy.common.errors import InputError, Notice
from memtoll.proxy.common.secret_fields import mask_fields
from memtoll.proxy.common.secrets import Credential, public_url, secrets_of, url_credentials
from memtoll.proxy.common.text import counted
from memtoll.proxy.common.urls import parse_base_url
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.coupling import Coupler
from memtoll.proxy.server.http.handler import Handler
from memtoll.proxy.server.http.listener import Server, listen
from memtoll.proxy.server.http.recorder import Recorder
from memtoll.proxy.server.http.router import Router
from memtoll.proxy.server.refusal import Notices, print_notice
from memtoll.proxy.server.replay.recordings import Recordings
from memtoll.proxy.server.replay.replayer import Replayer
from memtoll.proxy.server.replay.settings import continuing, find_lineage
from memtoll.proxy.server.summary import ProxySummary
from memtoll.proxy.server.tag_parser import Tags
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call, RunStart
from memtoll.proxy.store.rescue import take_back_rescued
from memtoll.proxy.store.runs import Lineage, calls_of, read_run
from memtoll.proxy.store.writer import Tape
from memtoll.proxy.wire.apis import likely_api

_SIGNAL_POLL_S = 0.05
_STILL_WRITES = (
    "Warning: memory is taken out of the prompts, but the agent still writes to its real memory. "
    "Point it at a copy, or later runs will recall what this one said."
)


class RunningProxy:
    """What `start_proxy` gives. `summary` still works after the proxy has stopped."""

    config: ProxyConfig
    """With its run named, and with whatever a replay took from its recording."""
    url: str
    """With no `/v1`. If the proxy has a token, this carries it."""

    def __init__(
        self,
        given: ProxyConfig,
        listener: socket.socket,
        budget: Budget | None,
        coupler: Coupler | None,
        notify: Callable[[Notice], None],
        on_call: Callable[[Call], None] | None,
    ) -> None:
        lineage = find_lineage(given, given.replay) if given.replay is not None else None
        config = continuing(given, lineage) if lineage else given
        self.run = config.run or new_run_name(config.arm, config.factors)
        self.config = config = replace(config, run=self.run)
        known = read_run(config.store, self.run) if given.run and not lineage else None
        if known and known.root != self.run:
            problem = f"The run {self.run!r} is a replay of {known.root!r}."
            raise InputError(f"{problem} Give this run another name.", settings=("run",))
        self._listener = listener
        self._router = Router(config)
        self.captured_hosts = self._router.captured_hosts
        self.port: int = listener.getsockname()[1]
        self.url = _address(config, self.port) + (f"/t/token={config.token}" if config.token else "")
        self.base_url = f"{self.url}/v1"
        _require_no_loop(config, self._router, self.port)

        self._notify = Notices(notify)
        self.halted, self.halt_codes = self._notify.halted, self._notify.halt_codes
        self._replayer = _replayer(config, given, lineage, self._notify) if lineage else None
        self._coupler = coupler
        if config.without_memory:
            self._notify(_STILL_WRITES)
        if budget is None and config.max_spend is not None and config.goes_upstream:
            runs = [lineage.root if lineage else self.run]
            budget = Budget(config.max_spend, config.store, runs, config.prices)
            for warning in budget.warnings():
                self._notify(warning)
        self.budget = budget
        self.tape = Tape(config.store, _run_start(config, self.run, lineage, self._router))
        self._recorder = Recorder(self.tape, self._notify, on_call)
        self._unwritten = 0
        self._serving: Future[tuple[asyncio.AbstractEventLoop, Server]] = Future()

    @property
    def halt(self) -> Notice | None:
        """Why `halted` is set, with a code such as `spend_cap`, `tape_failed`, `uncaptured` or `quota`."""
        return self._notify.first_halt

    def notify(self, notice: Notice, *, halts: bool = False) -> None:
        """Tell the user something that was learned outside the proxy."""
        (self._notify.halt if halts else self._notify)(notice)

    @functools.cached_property
    def hook_key(self) -> str | None:
        """What lets the hook send Ollama's and Bedrock's calls here, from any host.

        None in a strict replay of a recording that has none of them: release 0.1.0 let them go round.
        """
        if self._replayer is None or self.config.goes_upstream:
            return self._router.hook_key
        groups = self._replayer.recordings.by_key.values()
        calls = (call for group in groups for occurrences in group for call in occurrences.calls)
        has_some = any(call.host and (likely_api(call.path) or "/api/" in call.path) for call in calls)
        return self._router.hook_key if has_some else None

    def finish_streams(self) -> None:
        """From now on, read a stream to its end though its client has left, so that a resume can use it."""
        self._serving.result()[1].finish_streams()

    @property
    def in_flight(self) -> int:
        return len(self._serving.result()[1].requests)

    def summary(self) -> ProxySummary:
        replayer, counts = self._replayer, self._recorder.calls_by_run.copy()
        runs = tuple(counts) or (self.run,)
        return ProxySummary(
            config=self.config,
            runs=runs,
            calls=counts.total(),
            hits=replayer.hits if replayer else 0,
            misses=tuple(replayer.misses) if replayer else (),
            unused=replayer.recordings.unused() if replayer else 0,
            unwritten=self._unwritten,
            held=self._recorder.held,
            dropped=self._recorder.dropped,
            removals=self._recorder.removals,
            read_calls=functools.partial(self._own_calls, runs, self.tape.now()),
        )

    def stop(self, within_s: float) -> None:
        """Begin to stop, or stop sooner. It returns at once, so a signal handler may call it."""
        loop, server = self._serving.result()
        with suppress(RuntimeError):  # it has stopped already
            loop.call_soon_threadsafe(server.stop, within_s)

    def _own_calls(self, runs: tuple[str, ...], until: float) -> Iterator[Call]:
        for run in runs:
            for start, call in calls_of(self.config.store, run):
                own = start.id == self.tape.start.id if run == self.run else start.at >= self.tape.start.at
                if own and call.at <= until:
                    yield call

    async def _serve(self) -> None:
        handler = Handler(
            self.config,
            self.run,
            self._router,
            self._recorder,
            self._replayer,
            self._coupler,
            self.budget,
            self._notify,
        )
        server = Server(handler)
        loop = asyncio.get_running_loop()
        await server.serve(self._listener, lambda: self._serving.set_result((loop, server)))

    def _run_loop(self, done: threading.Event) -> None:
        try:
            uvloop.run(self._serve())
        except BaseException as error:
            if self._serving.done():
                raise
            self._serving.set_exception(error)
        finally:
            done.set()

    @contextmanager
    def _serving_calls(self) -> Iterator[None]:
        done = threading.Event()
        with self.tape, self.budget.serving(self.tape.start) if self.budget else nullcontext():
            self.tape.begin()
            threading.Thread(target=self._run_loop, args=(done,), name="memtoll-proxy", daemon=True).start()
            self._serving.result()
            try:
                yield
            finally:
                self.stop(self.config.drain_s)
                try:
                    # A signal that reaches another thread is handled only when this one wakes.
                    while not done.wait(_SIGNAL_POLL_S):
                        pass
                finally:  # on a second Ctrl-C, calls in flight are cut short, but are still recorded
                    self.stop(0)
                    done.wait()
                    self._unwritten = self._recorder.finish()


@contextmanager
def start_proxy(
    config: ProxyConfig,
    budget: Budget | None = None,
    coupler: Coupler | None = None,
    *,
    notify: Callable[[Notice], None] = print_notice,
    on_call: Callable[[Call], None] | None = None,
) -> Iterator[RunningProxy]:
    """Serve for the length of the block, then let calls in flight finish.

    A `budget` takes the place of `config.max_spend`. `notify` gets messages for the user, and `on_call` each
    call as it is recorded. Both run on the proxy's thread, so they must be quick.
    """
    if config.goes_upstream:
        take_back(config.store, notify)
    with listen(config.host, config.port) as listener:
        proxy = RunningProxy(config, listener, budget, coupler, notify, on_call)
        with proxy._serving_calls():
            yield proxy


def take_back(store: Store, notify: Callable[[Notice], None]) -> None:
    """Do this before deciding from the tape what to pay for."""
    if taken := take_back_rescued(store):
        notify(Notice(f"Took back {counted(taken, 'call')} rescued when the tape could not be written."))


def _address(config: ProxyConfig, port: int) -> str:
    host = config.host.strip("[]")
    host = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _require_no_loop(config: ProxyConfig, router: Router, port: int) -> None:
    for url in router.base_urls() if config.goes_upstream else ():
        if url.port == port and url.host in ("127.0.0.1", "localhost", config.host):
            raise InputError(
                f"The upstream {public_url(url)} is this proxy itself. Give the gateway's own URL: what "
                "OPENAI_BASE_URL held before it pointed here."
            )


def _replayer(config: ProxyConfig, given: ProxyConfig, lineage: Lineage, notify: Notices) -> Replayer:
    recordings = Recordings(
        config, lineage, Tags(arm=given.arm, factors=dict(given.factors), trial=given.trial)
    )
    if not recordings.by_key and not config.goes_upstream:
        raise InputError(f"The run {given.replay!r} has no recorded calls to replay. See `memtoll runs`.")
    if recordings.flags_differ:
        notify(f"{lineage.root} was recorded in another cell or trial. Replayed calls keep the recorded one.")
    for problem in recordings.damage:
        notify(f"A segment of {lineage.root} is damaged, so recordings may be missing ({problem}).")
    return Replayer(recordings, notify)


def _run_start(config: ProxyConfig, run: str, lineage: Lineage | None, router: Router) -> RunStart:
    def public(url: str | None) -> str | None:
        return url and public_url(parse_base_url(url, "A base URL"))

    def without_keys(rules: str) -> str:
        for route in config.rules.route:
            if route.to and url_credentials(parse_base_url(route.to, "A route's `to`")):
                rules = rules.replace(route.to, public(route.to) or "")
        pinned: list[Credential] = []
        mask_fields([route.pin for route in config.rules.route], pinned)
        return secrets_of((*router.credentials, *pinned)).scrub_text(rules)

    return RunStart(
        run=run,
        arm=config.arm,
        factors=dict(config.factors),
        trial=config.trial,
        upstream=public(config.upstream),
        captures={host: public(url) for host, url in config.captures.items()},
        replay_of=lineage.root if lineage else None,
        resumes=lineage is not None and config.goes_upstream,
        rules=tuple(map(without_keys, config.rules.texts)),
        prices=config.prices.dumps(),
        without_memory=config.without_memory,
        builds=config.builds,
        uses=tuple(config.uses),
        labels=dict(config.labels),
    )
