"""Tape to DuckDB, result importers, statistics, audit and reports.

The names in `__all__` are the public API; the modules under this package are not. Each name is loaded when it
is first used, so that the `memtoll` command starts without DuckDB or Polars.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memtoll.analyzer.api import Analysis, Cell, Comparison, Contrast, Finding, Report
    from memtoll.proxy.common.errors import InputError, MemtollError

__all__ = ["Analysis", "Cell", "Comparison", "Contrast", "Finding", "InputError", "MemtollError", "Report"]

if not TYPE_CHECKING:  # or a type checker would accept any name at all

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("memtoll.analyzer.api"), name)
