"""The live table of calls, tokens and spend that a proxy shows on a terminal."""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from memtoll.proxy.accounting.recognise import Recogniser
from memtoll.proxy.common.text import counted, usd
from memtoll.proxy.server.start import RunningProxy
from memtoll.proxy.server.summary import PurposeTotals, add_call, totals_table
from memtoll.proxy.store.records import Call

_REFRESH_S = 0.25
_MAX_BEHIND = 2000  # calls that wait to be counted


class LiveTable:
    """Give `on_call` to `start_proxy`. Calls are read on the display's own thread, off the request path."""

    def __init__(self) -> None:
        self._calls: deque[Call] = deque()
        self._skipped = 0
        self._purposes: dict[str, PurposeTotals] = {}

    def on_call(self, call: Call) -> None:
        if len(self._calls) < _MAX_BEHIND:
            self._calls.append(call)
        else:
            self._skipped += 1

    @contextmanager
    def showing(self, proxy: RunningProxy) -> Iterator[None]:
        stop = threading.Event()
        live = Live(
            console=Console(file=sys.stderr), auto_refresh=False, transient=True, redirect_stdout=False
        )

        def refresh() -> None:
            recogniser = Recogniser(proxy.config.rules)
            while not stop.wait(_REFRESH_S):
                for _ in range(len(self._calls)):
                    add_call(self._purposes, self._calls.popleft(), proxy.config, recogniser)
                live.update(self._text(proxy), refresh=True)

        with live:
            thread = threading.Thread(target=refresh, name="memtoll-live", daemon=True)
            thread.start()
            try:
                yield
            finally:
                stop.set()
                thread.join()

    def _text(self, proxy: RunningProxy) -> Text:
        budget, state = proxy.budget, [f"{proxy.in_flight:,} in flight"]
        if budget is not None and budget.limit_usd is not None:
            state.append(f"{usd(budget.spent_usd)} of the cap of {usd(budget.limit_usd)}")
        if self._skipped:
            state.append(f"{counted(self._skipped, 'call')} recorded but not yet counted here")
        head, *rows = totals_table(self._purposes)
        text = Text(no_wrap=True, overflow="ellipsis").append(f"\n{head}\n", "bold")
        return text.append("".join(f"{row}\n" for row in rows)).append(", ".join(state), "dim")
