"""`python -m memtoll.harness.standin`: serve the stand-in model until interrupted."""

import threading
from contextlib import suppress

import click

from memtoll.harness.standin import serve


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8400, show_default=True, help="0 takes a free one."
)
def main(port: int) -> None:
    """Serve a rule-based stand-in for a model on loopback, and print its base URL."""
    try:
        with serve(port) as base_url, suppress(KeyboardInterrupt):
            click.echo(base_url)
            threading.Event().wait()
    except OSError as error:
        raise click.UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Give another --port."
        ) from error


if __name__ == "__main__":
    main()
