"""A study's progress: a bar on a terminal, and a line for each job anywhere."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from memtoll.analyzer.cli import note
from memtoll.analyzer.document import numbers
from memtoll.harness.commands.study.shared import worded
from memtoll.harness.study.run.coordinator import Listener
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.common.text import printable
from memtoll.proxy.server.budget import Budget

# Episodes may arrive a whole cell at a time, so the time left is judged from all that is done.
_SPEED_WINDOW_S = 7 * 24 * 3600


class _Display:
    def __init__(self) -> None:
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("episodes, {task.description}, time left", markup=False),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            speed_estimate_period=_SPEED_WINDOW_S,
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("")
        self._prefix = ""

    def update(self, done: int, total: int, budget: Budget) -> None:
        cap = "" if budget.limit_usd is None else f" of {numbers.usd(budget.limit_usd)}"
        spend = f"{numbers.usd(budget.spent_usd)}{cap} spent"
        self._prefix = f"[{done}/{total}, {spend}] "
        self._bar.update(self._task, completed=done, total=total, description=spend)
        self._bar.start()

    def say(self, notice: Notice) -> None:
        if self._bar.disable:
            note(self._prefix + worded(notice))
        else:
            self._bar.console.out(printable(worded(notice)), highlight=False)

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()


@contextmanager
def showing_progress(*, quiet: bool = False) -> Iterator[Listener]:
    with closing(_Display()) as display:
        yield Listener(display.say, display.update, quiet)
