"""`memtoll view`."""

import signal
import threading
import webbrowser

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.analyzer.viewer.server import serve
from memtoll.proxy.store import Store


@click.command("view")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free port]"
)
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
@store_option
def command(port: int, no_open: bool, store: Store) -> None:
    """Explore the store in a browser: its runs, calls, owners and report, and the entries from `ablate`.

    It serves this machine alone, changes nothing, and shows calls as they are recorded. Ctrl-C ends it.
    """
    stopping = threading.Event()

    def stop(*_: object) -> None:
        if not stopping.is_set():  # a second signal must not cut the cleaning up short
            stopping.set()
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        with serve(store, port) as (url, mirror):
            click.echo(url)
            note(f"Showing {store.root}. Press Ctrl-C to stop.")
            if not no_open:  # a browser that runs in the terminal returns only when it ends
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
            mirror.follow()
    except BaseException:  # DuckDB turns an interrupt into an error of its own
        if not stopping.is_set():
            raise
