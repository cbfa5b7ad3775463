"""`memtoll vocabulary`."""

import click

from memtoll.analyzer.cli import note, store_option
from memtoll.proxy.accounting.vocabulary import VOCABULARIES, install
from memtoll.proxy.common.text import one_line
from memtoll.proxy.store import Store


@click.command("vocabulary")
@click.option(
    "--from", "source", metavar="FILE|URL", help="A copy of o200k_base.tiktoken, or a mirror's URL."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Give up after this long.",
)
@store_option
def command(source: str | None, timeout: float, store: Store) -> None:
    """Download tiktoken's vocabulary (3.6 MB), which makes token estimates closer.

    memtoll estimates tokens where a provider reports none, and to split a prompt into its parts. It never
    fetches the vocabulary by itself: without it the counts are rough, and are labelled so. The file goes to
    tiktoken's cache, which $TIKTOKEN_CACHE_DIR names, and serves every store.
    """
    vocabulary = VOCABULARIES[0]
    if not vocabulary.is_cached():
        note(f"Fetching {vocabulary.name} ...")
        install(vocabulary, source or vocabulary.url, timeout)
    click.echo(one_line(f"{vocabulary.name} is ready, in {vocabulary.path}"))
