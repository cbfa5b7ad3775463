"""One process of a soaked study. It is forked with memtoll loaded, and writes no report, to be quick."""

import os
import signal
import sys

from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.run.coordinator import run_study
from memtoll.harness.study.run.schedule import Shard
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.server.budget import SPEND_CAP
from memtoll.proxy.store import Store

FINISHED, UNFINISHED, CAPPED = 0, 3, 4


def run_attempt(file, store, shard, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), sys.stderr.fileno())
    for number in (signal.SIGINT, signal.SIGHUP):  # a soak in the background would ignore them
        signal.signal(number, signal.SIG_DFL)
    try:
        summary = run_study(load_study(file), Store(store), shard=Shard.parse(shard))
    except MemtollError as error:
        print(error, file=sys.stderr)
        sys.exit(UNFINISHED)
    if summary.halt and summary.halt.code == SPEND_CAP:
        sys.exit(CAPPED)
    sys.exit(UNFINISHED if summary.unfinished else FINISHED)
