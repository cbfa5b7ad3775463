"""Reading many segments, or a large one, on several cores.

A worker is a new interpreter that runs this module. `multiprocessing` would fork the caller's threads, or
else run the caller's script again.

Invariants:
- The rows are those that this process would have read, in the same order.
- If a worker fails, this process reads the rest, and so meets any error itself.
- A worker writes no file. It is killed when reading ends, and ends by itself if this process has gone.
"""

import gc
import math
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import islice, pairwise
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import SimpleQueue

from memtoll.analyzer.db.sync.parts import PartReader, PartRows, SegmentPart, are_whole
from memtoll.analyzer.db.sync.plan import SegmentToRead, fingerprint
from memtoll.proxy.accounting.tokens import counter_name

_BYTES_PER_WORKER = 1 << 20  # of tape, which takes about as long to read as a worker takes to start
_MOST_WORKERS = 8  # with more, they wait for this process to insert their rows
_PARTS_AHEAD = 2  # for each worker; this bounds the rows that wait in memory
_WORKER_FAILED = (OSError, EOFError)


def read_segments(reader: PartReader, work: Sequence[SegmentToRead]) -> Generator[list[PartRows], None, None]:
    """Each segment's parts, in turn. Close it to end the workers."""
    whole = [SegmentPart(item.segment, item.skip) for item in work]
    unread = sum(part.segment.size for part in whole if not part.skip)
    count, done = min(_cores(), _MOST_WORKERS, unread // _BYTES_PER_WORKER), 0
    if count > 1 and sys.executable and not getattr(sys, "frozen", False):
        cuts = [_cut(part, unread / count) for part in whole]
        in_order = [part for cut in cuts for part in cut]
        with closing(_read_in_workers(reader, in_order, min(count, len(in_order)))) as results:
            for part, cut in zip(whole, cuts, strict=True):
                if len(found := list(islice(results, len(cut)))) < len(cut):
                    break
                yield found if are_whole(found) else [reader.read(part)]
                done += 1
    for part in whole[done:]:
        yield [reader.read(part)]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cut(whole: SegmentPart, most_bytes: float) -> list[SegmentPart]:
    """No finer than needed, since each part must decompress all that lies before it."""
    size = whole.segment.size
    count = 1 if whole.skip else math.ceil(size / most_bytes)
    if count <= 1:
        return [whole]
    starts = [size * number // count for number in range(count)]
    parts = [SegmentPart(whole.segment, 0, after, to) for after, to in pairwise(starts)]
    return [*parts, SegmentPart(whole.segment, 0, starts[-1])]


def _read_in_workers(
    reader: PartReader, parts: Sequence[SegmentPart], count: int
) -> Generator[PartRows, None, None]:
    """It stops early if a worker fails."""
    idle: SimpleQueue[Connection] = SimpleQueue()

    def read(part: SegmentPart) -> PartRows:
        connection = idle.get()
        try:
            connection.send(part)
            found: PartRows = connection.recv()
            return found
        finally:
            idle.put(connection)

    # On leaving, the workers are killed first, which wakes the threads. Then the connections can be closed.
    with (
        suppress(*_WORKER_FAILED),
        ExitStack() as connections,
        ThreadPoolExecutor(count) as threads,
        ExitStack() as workers,
    ):
        for connection in [connections.enter_context(_start_worker(workers)) for _ in range(count)]:
            connection.send((_derivation(), reader))
            idle.put(connection)
        pending: deque[Future[PartRows]] = deque()
        for part in parts:
            pending.append(threads.submit(read, part))
            if len(pending) > _PARTS_AHEAD * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _start_worker(workers: ExitStack) -> Connection:
    ours, theirs = Pipe()
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,  # it closes when this process ends, however that happens
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    workers.enter_context(process)
    workers.callback(process.kill)
    return ours


def _derivation() -> tuple[str, str]:
    """A worker's differs if memtoll was upgraded, or a vocabulary was fetched, since this process began."""
    return fingerprint(), counter_name()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(10_000)  # a call makes hundreds of objects, and almost no cycles
    derivation, reader = connection.recv()
    while derivation == _derivation():
        connection.send(reader.read(connection.recv()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
