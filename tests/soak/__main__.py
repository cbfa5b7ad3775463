"""`make soak`: studies under random kills, signals, outages, a full disk and two processes.

It needs a mount table of its own, as `unshare -Urm` gives, to fill a small disk. Everything is on loopback.
The seed decides the faults and the request at which each comes. It exits with 1 if a promise is broken.
"""

import argparse
import multiprocessing
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from memtoll.proxy.store import Store
from tests.soak.attempt import CAPPED, FINISHED, run_attempt
from tests.soak.gateway import CALL_USD, OUTAGES, Gateway
from tests.support.proxying import KEY, calls_in, everything_in
from tests.support.studies import Folder
from tests.support.upstream import Upstream

TASKS = 60
CALLS = 2 * TASKS * 2
MOST_IN_FLIGHT = 4
"""In one process: two jobs, with two threads each."""
MOST_ATTEMPTS = 200
STOPS = ("SIGKILL", "SIGKILL", "SIGINT", "SIGTERM", "SIGHUP", "full disk", "full disk")
# These figures are of time, or count the gateway's own failures.
NOT_COMPARED = ("latency_s", "memory_time")
PROCESSES = multiprocessing.get_context("forkserver")


class Soak:
    """One study, taken through faults to its end."""

    def __init__(self, disk, scratch, upstream, totals):
        self.gateway, self.totals, self.disk, self.scratch = Gateway(), totals, disk, scratch
        upstream.answer = self.gateway.answer
        self.received = scratch / "received"
        self.received.write_text("")
        shutil.rmtree(disk / "study", ignore_errors=True)
        command = [sys.executable, "-S", "soak_runner.py", "{arm}", "{tasks}", "{out}"]
        self.study = Folder(
            disk / "study", upstream, TASKS, {"command": command}, price=[1000, 1000], parallel=2
        )
        shutil.copy(Path(__file__).with_name("runner.py"), self.study.path / "soak_runner.py")
        self.cap = CALLS * CALL_USD / 6
        self.study.change(max_spend=self.cap)
        self.lost_in_kills = set()

    def on_tape(self):
        """The ids of the answers in the store, and in any store that calls were rescued to."""
        stores = [self.study.store, *map(Store, self.scratch.glob("memtoll-rescue-*"))]
        calls = (call for store in stores for call in calls_in(store) if not call.fault)
        return {name.decode() for call in calls for name in re.findall(rb"answer-\d+-", call.response)}

    def fill_disk(self):
        with suppress(OSError), (self.disk / "ballast").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))

    def attempt(self, draw=None):
        """Run the study once, with faults if there is a `draw`. Return whether it finished."""
        shards = draw.choice([["1/1"]] * 3 + [["1/2", "2/2"], ["1/1", "1/1"]]) if draw else ["1/1"]
        log = self.scratch / "output.log"
        processes = [
            PROCESSES.Process(target=run_attempt, args=(self.study.file, self.study.store.root, shard, log))
            for shard in shards
        ]
        struck, paid_before = [], set(self.gateway.paid)

        def strike(stop):
            if stop == "full disk":
                self.fill_disk()
            elif alive := [process for process in processes if process.pid and process.is_alive()]:
                os.kill(alive[0].pid, signal.Signals[stop])
            else:
                return
            struck.append(stop)

        if draw:
            stop, first = draw.choice(STOPS), self.gateway.requests
            self.gateway.due = (
                {first + draw.randint(1, 6): draw.choice(OUTAGES)} if draw.random() < 0.6 else {}
            )
            self.gateway.due[first + draw.randint(3, 10)] = lambda: strike(stop)
        for process in processes:
            process.start()
        deadline = time.monotonic() + 120
        while any(process.is_alive() for process in processes):
            assert time.monotonic() < deadline, f"The study hangs after {struck}."
            time.sleep(0.02)
        time.sleep(0.1)  # for the gateway to bill what a killed process had sent
        self.gateway.due = {}
        (self.disk / "ballast").unlink(missing_ok=True)
        self.totals.update(f"fault: {stop}" for stop in struck)
        self.totals["fault: a second process"] += len(shards) - 1

        missing = set(self.gateway.paid) - paid_before - self.on_tape()
        if "SIGKILL" in struck and len(missing) <= MOST_IN_FLIGHT:
            self.lost_in_kills |= missing - set(self.received.read_text().split())
        self.check_cap()
        statuses = [process.exitcode for process in processes]
        if CAPPED in statuses:
            self.totals["stops at the cap"] += 1
            self.cap += CALLS * CALL_USD / 6
            self.study.change(max_spend=self.cap)
        return shards == ["1/1"] and statuses == [FINISHED]

    def check_cap(self):
        self.totals["broken: cap passed by a call or more"] += (
            len(self.gateway.paid) * CALL_USD >= self.cap + CALL_USD
        )

    def check_keys(self):
        """The runner writes its results itself, with the errors that it got. memtoll only reads them."""
        files = [path for root in (self.disk, self.scratch) for path in root.rglob("*") if path.is_file()]
        found = [path for path in files if KEY.encode() in path.read_bytes()]
        ours = [path for path in found if path.name != "results.csv"]
        if KEY.encode() in everything_in(self.study.store):
            ours.append(self.study.store.root)
        for path in ours:
            print(f"The key is in {path}", file=sys.stderr)
        self.totals["broken: memtoll's files with the key"] += len(ours)
        self.totals["the runner's own result files with the key"] += len(found) - len(set(found) & set(ours))

    def finish(self, draw=None):
        """Return the report's figures."""
        assert any(self.attempt(draw) for _ in range(MOST_ATTEMPTS)), "The study never finished."
        self.study.cli("run")
        paid, totals = self.gateway.paid, self.totals
        on_tape = self.on_tape()
        totals["fault: an outage"] += self.gateway.outages
        totals["calls paid for"] += len(paid)
        totals["calls in flight at a kill -9"] += len(self.lost_in_kills)
        totals["broken: calls lost"] += len(set(paid) - on_tape - self.lost_in_kills)
        others = [prompt for name, prompt in paid.items() if name not in self.lost_in_kills]
        totals["broken: calls paid for twice"] += len(others) - len(set(others))
        self.check_keys()
        report = self.study.output("report.json")
        return compared([report["cells"], report["comparisons"], report["study"]["claims"]])


def compared(data):
    if isinstance(data, dict):
        return {key: compared(value) for key, value in data.items() if key not in NOT_COMPARED}
    if isinstance(data, list):
        return list(map(compared, data))
    return round(data, 9) if isinstance(data, float) else data


def differences(ours, theirs, place="report"):
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        return [line for key in ours for line in differences(ours[key], theirs[key], f"{place}.{key}")]
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return [line for pair in zip(ours, theirs, strict=True) for line in differences(*pair, place)]
    return [] if ours == theirs else [f"{place}: {ours!r} for {theirs!r}"]


def soak(seed, least_faults, disk, scratch):
    draw, totals = random.Random(seed), Counter()
    with Upstream() as upstream:
        undisturbed = Soak(disk, scratch, upstream, Counter()).finish()
        while sum(count for name, count in totals.items() if name.startswith("fault")) < least_faults:
            differing = differences(Soak(disk, scratch, upstream, totals).finish(draw), undisturbed)
            totals["studies"] += 1
            totals["broken: reports that differ"] += bool(differing)
            print(f"Study {totals['studies']}: {dict(totals)}", *differing[:10], sep="\n", file=sys.stderr)
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as disk, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(OPENAI_API_KEY=KEY, TMPDIR=scratch, SOAK_RECEIVED=f"{scratch}/received")
        PROCESSES.set_forkserver_preload(["tests.soak.attempt"])
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "soak", disk], check=True)
        try:
            totals = soak(options.seed, options.faults, Path(disk), Path(scratch))
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)
    for name, count in sorted(totals.items()):
        print(f"{count:6,}  {name}")
    return any(count for name, count in totals.items() if name.startswith("broken"))


if __name__ == "__main__":
    sys.exit(main())
