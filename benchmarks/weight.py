"""What a small user pays: the size of an install, and the time of a report on a few result files."""

import csv
import random
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks import processes
from benchmarks.figures import Figure

_SOURCE = ("proxy", "sql", "analyzer", "harness", "pyproject.toml", "setup.py", "README.md", "LICENSE")


def _megabytes(folders: list[Path]) -> dict[str, float]:
    lines = subprocess.check_output(["du", "-sk", *folders], text=True).splitlines()
    return {Path(path).name: int(size) * 1024 / 1e6 for size, path in (line.split("\t") for line in lines)}


async def install(scratch: Path) -> AsyncIterator[Figure]:
    """The only benchmark that needs a package index. It builds from a copy, which pip litters."""
    source, environment = scratch / "source", scratch / "environment"
    source.mkdir()
    for path in (processes.ROOT / name for name in _SOURCE):
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, source / path.name)
    processes.finish(sys.executable, "-m", "venv", environment)
    processes.finish(environment / "bin/pip", "install", "-c", processes.ROOT / "constraints.txt", source)
    packages = _megabytes(list(environment.glob("lib/*/site-packages/*")))
    largest = sorted(packages, key=packages.__getitem__, reverse=True)[:3]
    basis = ", ".join(
        f"{name.strip('_').split('.')[0].split('_')[0]} {packages[name]:.0f}" for name in largest
    )
    whole = _megabytes([environment])[environment.name]
    yield Figure("A plain install", whole, f"the largest are {basis} MB", at_most=700, unit=" MB")


def _write_results(path: Path, success_rate: float, has_memory: bool) -> None:
    """50 made-up tasks, in the columns of EvoMemBench's result files."""
    rng = random.Random(path.name)
    rows = []
    for number in range(50):
        passed = rng.random() < success_rate
        row: dict[str, object] = {
            "id": f"multi_turn_{number}",
            "category": f"category_{number % 4}",
            "success": int(passed),
            "progress": 1.0 if passed else round(rng.random(), 2),
            "step_count": rng.randint(5, 40),
            "error": "",
            "embedding_tokens": 0,
        }
        own = [round(rng.uniform(20, 90), 4), rng.randint(20_000, 150_000), rng.randint(200, 900)]
        memory = [round(rng.uniform(20, 90), 4), rng.randint(20_000, 60_000), rng.randint(2000, 6000)]
        parts = {"inference": own, "memory": memory if has_memory else [0, 0, 0]}
        parts["total"] = [sum(each) for each in zip(*parts.values(), strict=True)]
        for part, (seconds, read, written) in parts.items():
            row |= {f"latency_s_{part}": seconds, f"total_tokens_{part}": read + written}
            row |= {f"input_tokens_{part}": read, f"output_tokens_{part}": written}
        rows.append(row)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


async def small_report(scratch: Path) -> AsyncIterator[Figure]:
    store = ("--store", scratch / "store")
    for (arm, rate), budget in product({"a0": 0.4, "ace": 0.55, "bm25": 0.45}.items(), ("16k", "128k")):
        _write_results(path := scratch / f"{arm}_{budget}.csv", rate, has_memory=arm == "ace")
        processes.finish(
            processes.MEMTOLL, "import", path, "--arm", arm, "--factor", f"budget={budget}", *store
        )
    report = (processes.MEMTOLL, "report", "--baseline", "a0", "--price", "0.20,1.20", *store)
    processes.finish(*report)
    turns = [
        (processes.finish(*report).seconds, processes.finish(sys.executable, "-c", "import duckdb").seconds)
        for _ in range(15)
    ]
    ours, reference = map(median, zip(*turns, strict=True))
    basis = f"{ours:.2f} and {reference:.2f} s, 6 result files of 50 tasks"
    yield Figure("A small report against `import duckdb`", ours / reference, basis, at_most=5)
