"""A study's progress: a bar on a terminal, and a line for each job anywhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from memtoll.analyzer.document import numbers
from memtoll.harness.commands.study.shared import worded
from memtoll.harness.study.run.coordinator import Listener
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.common.text import printable
from memtoll.proxy.server.budget import Budget

# Episodes may arrive a whole cell at a time, so the time left is judged from all that is done.
_SPEED_WINDOW_S = 7 * 24 * 3600


@contextmanager
def showing_progress(*, quiet: bool = False, unit: str = "episodes") -> Iterator[Listener]:
    bar = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn(unit + ", {task.description}, time left", markup=False),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        speed_estimate_period=_SPEED_WINDOW_S,
        transient=True,
    )
    task, prefix, on_terminal = bar.add_task(""), "", sys.stderr.isatty()

    def update(done: int, total: int, budget: Budget) -> None:
        nonlocal prefix
        cap = "" if budget.limit_usd is None else f" of {numbers.usd(budget.limit_usd)}"
        spend = f"{numbers.usd(budget.spent_usd)}{cap} spent"
        prefix = "" if on_terminal else f"[{done}/{total}, {spend}] "
        bar.update(task, completed=done, total=total, description=spend)

    def say(notice: Notice) -> None:
        bar.console.out(prefix + printable(worded(notice)), highlight=False)

    with bar if on_terminal else nullcontext():
        yield Listener(say, update, quiet)
