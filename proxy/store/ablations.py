"""Where ablations are recorded: in stores of their own, which no report of the outer store reads."""

from collections.abc import Iterable
from pathlib import Path

from memtoll.proxy.store.folder import Store, run_key

_FOLDER = "ablations"


def ablation_store(store: Store, source: str) -> Store:
    """The store of every ablation of one run or cell. It need not exist yet."""
    return Store(store.root / _FOLDER / run_key(source))


def ablation_stores(store: Store) -> list[Store]:
    return [Store(folder) for folder in sorted((store.root / _FOLDER).glob("*/"))]


def reported_store(ablation: Store) -> Store:
    """The calls and scores behind the last report of an ablation's store, kept for the viewer."""
    return Store(ablation.root / "reported")


def mark_sources(ablation: Store, runs: Iterable[str]) -> None:
    """It is about to hold these runs' prompts, and so is to be forgotten with any of them."""
    ablation.create()
    for run in runs:
        (ablation.root / f"from-{run_key(run)}").touch()


def ablations_of(store: Store, key: str) -> list[Path]:
    """The folders that hold prompts of the run with this key."""
    return [mark.parent for mark in (store.root / _FOLDER).glob(f"*/from-{key}")]
