"""`python -m benchmarks [NAME]...` prints a Markdown table. Everything runs on loopback and is bounded."""

import compileall
import sys
import tempfile
from pathlib import Path

import uvloop

from benchmarks import processes, proxy_path, store_scale, viewer, weight
from benchmarks.figures import HEADER

BENCHMARKS = {
    "throughput": proxy_path.throughput,
    "cap": proxy_path.cap,
    "latency": proxy_path.latency,
    "streams": proxy_path.streams,
    "memory": proxy_path.memory,
    "start-up": proxy_path.start_up,
    "sync": store_scale.sync,
    "statistics": store_scale.statistics,
    "report": store_scale.report,
    "small-report": weight.small_report,
    "install": weight.install,
    "viewer": viewer.pages,
}


async def main(names: list[str]) -> None:
    for folder in ("proxy", "sql", "analyzer", "harness"):  # as an install does, and a checkout may not
        compileall.compile_dir(processes.ROOT / folder, quiet=1)
    print(HEADER, flush=True)
    for name in names:
        with tempfile.TemporaryDirectory(prefix="memtoll-bench-") as scratch:
            async for figure in BENCHMARKS[name](Path(scratch)):
                print(figure.row(), flush=True)


if unknown := [name for name in sys.argv[1:] if name not in BENCHMARKS]:
    sys.exit(f"There is no benchmark {unknown[0]!r}. Choose from {', '.join(BENCHMARKS)}.")
uvloop.run(main(sys.argv[1:] or list(BENCHMARKS)))
