"""A study's progress: a bar on a terminal, and a line for each job anywhere."""

import sys
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from memtoll.analyzer.cli import note
from memtoll.analyzer.document import numbers
from memtoll.proxy.common.text import printable

# Episodes may arrive a whole cell at a time, so the time left is judged from all that is done.
_SPEED_WINDOW_S = 7 * 24 * 3600


class StudyProgress:
    def __init__(self, episodes: int, cap: float | None) -> None:
        self._cap = "" if cap is None else f" of {numbers.usd(cap)}"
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
        self._task = self._bar.add_task("", total=episodes)
        self._episodes, self._done, self._spend = episodes, 0, ""

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, done: int, spent_usd: float) -> None:
        self._done, self._spend = done, f"{numbers.usd(spent_usd)}{self._cap} spent"
        self._bar.update(self._task, completed=done, description=self._spend)

    def say(self, message: str) -> None:
        if self._bar.disable:
            note(f"[{self._done}/{self._episodes}, {self._spend}] {message}")
        else:
            self._bar.console.print(
                printable(message), markup=False, highlight=False, emoji=False, soft_wrap=True
            )
