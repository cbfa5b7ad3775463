"""The `analyzer` command, and what it shares with `memtoll`: lazy subcommands, options and error handling."""

import atexit
import gc
import importlib
import io
import os
import resource
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from memtoll.proxy.common.decoding import InputWarning
from memtoll.proxy.common.errors import MemtollError, Notice, as_flag
from memtoll.proxy.common.text import one_line, printable

# A command's module is imported only when it runs, so `--help` and the proxy start without DuckDB.
CommandTable = Mapping[str, tuple[str, str]]
"""Each command's name, its place and its line in `--help`. A place is `module` or `module:name`."""

_HERE = "memtoll.analyzer.commands"
ANALYSIS_COMMANDS: CommandTable = {
    "report": (f"{_HERE}.report", "Say whether memory helps, and what it costs."),
    "import": (f"{_HERE}.import_", "Add per-task outcomes from a result file."),
    "runs": (f"{_HERE}.runs", "List what the store holds."),
    "view": (f"{_HERE}.view", "Explore the store in a browser."),
    "show": (f"{_HERE}.show", "Print a task's calls, one call, or an owner's memory."),
    "sql": (f"{_HERE}.sql", "Query the store with DuckDB SQL."),
    "tags": (f"{_HERE}.tags", "Suggest rules, or apply them to recorded runs."),
    "power": (f"{_HERE}.power", "Say how many tasks it takes to detect a gain."),
    "check": (f"{_HERE}.check", "Verify the store, or remake its database."),
    "export": (f"{_HERE}.export", "Write the store's tables as Parquet or CSV."),
    "merge": (f"{_HERE}.merge", "Join other stores into this one."),
    "forget": (f"{_HERE}.forget", "Remove a run and its prompts for good."),
    "vocabulary": (f"{_HERE}.vocabulary", "Download tiktoken's vocabulary, for exact token counts."),
}


_OUT_OF_MEMORY = (
    "There is not enough memory. Raise the limit (`ulimit -v`, or the job's). The tape is unharmed."
)
_TIGHT_LIMIT_BYTES = 2 << 30
_LEAST_LIMIT_BYTES = 10**9
_M_ARENA_MAX = -8  # from malloc.h


def _memory_limit() -> float:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return float("inf") if limit == resource.RLIM_INFINITY else limit


def _fit_memory_limit() -> None:
    """glibc reserves far more address space than it uses, and fails if that is refused."""
    if _memory_limit() < float("inf"):
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
    if _memory_limit() < _LEAST_LIMIT_BYTES:
        note("Memory is limited to under 1 GB (`ulimit -v`), which may be too little to analyse.", "Warning")


def note(message: str | Notice, label: str = "") -> None:
    """Tell the user something that is not a result. A `label` is such as `Warning`."""
    from memtoll.proxy.common.secrets import known_secrets

    text = message if isinstance(message, str) else message.worded(as_flag)
    text = known_secrets().scrub_text(text)
    click.echo(printable(f"{label}: {text}" if label else text), err=True)


def confirmed(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # nobody is there to answer
        note("")
        return False


def _as_store(context: click.Context, parameter: click.Parameter, directory: str | None) -> Any:
    from memtoll.proxy.store import Store

    return Store.at(directory or context.meta.get("store"))


def _remember_store(context: click.Context, parameter: click.Parameter, directory: str | None) -> None:
    if directory:
        context.meta["store"] = directory


_STORE_HELP = "The store's folder.  [default: $MEMTOLL_STORE, else ./.memtoll]"
store_option = click.option("--store", metavar="DIR", callback=_as_store, help=_STORE_HELP)
"""Passes a `Store` as `store`."""

group_store_option = click.option(
    "--store", metavar="DIR", callback=_remember_store, expose_value=False, help=_STORE_HELP
)
"""For a group, so that `--store` may also stand before the subcommand."""

format_option = click.option(
    "--format", "form", type=click.Choice(["table", "json", "csv"]), default="table", show_default=True
)
"""For a command that prints rows."""

FILE_PATH = click.Path(dir_okay=False, path_type=Path)
_RUNS_HELP = "Only this run and its replays. Repeatable."
runs_option = click.option("--run", "runs", metavar="NAME", multiple=True, help=_RUNS_HELP)


def _show_warning(message: Warning | str, *place: object) -> None:
    note(str(message), "Warning")


class LazyGroup(click.Group):
    """Imports a subcommand only when it is run, and prints memtoll's errors and warnings plainly."""

    def __init__(self, *args: Any, lazy: CommandTable, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lazy = lazy

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._lazy)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._lazy:
            return None
        module, _, name = self._lazy[cmd_name][0].partition(":")
        command: click.Command = getattr(importlib.import_module(module), name or "command")
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in ANALYSIS_COMMANDS:  # the others pass their environment on to the user's program
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads take time and memory
            _fit_memory_limit()
            gc.set_threshold(200_000)  # the libraries that they import hold no garbage
            atexit.register(gc.freeze)  # or Python spends a third of a second taking the libraries apart
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self._lazy.items()])

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(10_000)  # a call makes hundreds of objects, and almost no cycles
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot spell must not be fatal
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", InputWarning)
                warnings.showwarning = _show_warning  # type: ignore[assignment]
                return super().invoke(ctx)
        except MemtollError as error:
            note(error.notice, "Error")
            ctx.exit(error.exit_status)
        except MemoryError:
            note(_OUT_OF_MEMORY, "Error")
            ctx.exit(1)
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(1)
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            note(
                f"{error.strerror or error}{place}. Check the path, its permissions and free space.", "Error"
            )
            wrong_path = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
            ctx.exit(2 if wrong_path else 1)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:  # each library has its own way to say that memory ran out
            if _memory_limit() > _TIGHT_LIMIT_BYTES:
                raise
            note(f"{_OUT_OF_MEMORY} ({one_line(repr(error))})", "Error")
            ctx.exit(1)


def program(summary: str, commands: CommandTable) -> click.Group:
    """A console script made of `commands`."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    group = LazyGroup(help=summary, lazy=commands, context_settings=settings)
    return click.version_option(package_name="memtoll")(group_store_option(group))


main = program("Analyse what memtoll recorded. Each command is also a `memtoll` command.", ANALYSIS_COMMANDS)
