"""Import the result files that a wrapped command wrote, and not those that were there before it."""

import dataclasses
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from memtoll.analyzer.results.read import read_results, result_files
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.proxy.accounting.job_calls import JobCalls
from memtoll.proxy.common.cell import UNNAMED_ARM
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import counted
from memtoll.proxy.server.start import RunningProxy
from memtoll.proxy.server.tag_parser import CellTrial


def _stamp(path: Path) -> tuple[int, int, int]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def scored_as(proxy: RunningProxy) -> tuple[str, CellTrial]:
    """The proxy's run and the flags' cell; but where every call's own tags name one run or cell, that one."""
    calls = {(call.run, CellTrial.of(call)) for call in proxy.summary().read_calls() if call.method == "POST"}
    runs, cells = {run for run, _ in calls}, {cell for _, cell in calls}
    run = runs.pop() if len(runs) == 1 else proxy.run
    return run, cells.pop() if len(cells) == 1 else CellTrial.of(proxy.config)


class ResultWatch:
    """Make one before the command starts. Files from `since` on, as of a run being resumed, are not stale."""

    def __init__(self, patterns: Sequence[str | Path], since: float | None = None) -> None:
        self.unfinished: dict[str, str] = {}
        """The tasks that were imported with no score, and the fault that cut each off."""
        self._patterns = patterns
        self._stale: dict[Path, tuple[int, int, int]] = {}
        for pattern in patterns:
            if os.path.isdir(os.path.expanduser(pattern)):
                raise InputError(
                    f"{pattern} is a folder. Name a result file, or give a quoted glob.",
                    settings=("results",),
                )
            with suppress(InputError):  # there are none yet
                older = (path for path in result_files(pattern) if not since or path.stat().st_mtime < since)
                self._stale |= {path: _stamp(path) for path in older}

    def written(self) -> list[Path]:
        """The files that the command made or changed. It may be none."""
        with suppress(InputError):
            return [path for path in self._files() if self._stale.get(path) != _stamp(path)]
        return []

    def _files(self) -> list[Path]:
        return list(dict.fromkeys(path for pattern in self._patterns for path in result_files(pattern)))

    def import_into(self, proxy: RunningProxy, calls: JobCalls, **columns: str) -> list[str]:
        """Attach the outcomes to the proxy's run, and say what was done.

        Tasks that were cut off get the reason in place of their score. `columns` are `read_results`'s.
        """
        paths = self.written()
        stale = [path for path in self._files() if path not in paths]
        if not paths:
            raise InputError(
                f"{stale[0]} is from before this run: the command did not write it.", settings=("results",)
            )
        results = read_results(paths, **columns)
        run, (cell, trial) = scored_as(proxy)
        cut_off = calls.cut_off_among(results.outcomes)
        self.unfinished = {it.task: cut_off[it.task] for it in results.outcomes if it.task in cut_off}
        results = dataclasses.replace(
            results,
            outcomes=tuple(
                replace(it, score=None, error=cut_off[it.task]) if it.task in cut_off else it
                for it in results.outcomes
            ),
        )
        imported = import_outcomes(
            proxy.config.store,
            results.outcomes,
            arm=cell.arm or UNNAMED_ARM,
            factors=cell.factors,
            trial=trial,
            run=run,
            source=results.source,
            trial_labels=results.trial_labels,
        )
        notes = [*results.notes, *imported.notes]
        if stale:
            notes.append(f"Left out {counted(len(stale), 'file')} from before this run, such as {stale[0]}.")
        return [
            f"Imported {counted(len(results.outcomes), 'outcome')} for {cell.label} "
            f"from {results.source}: {results.describe_scores()}.",
            *(f"Note: {text}" for text in notes),
        ]
