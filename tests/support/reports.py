"""Small stores to report on. A test module shares one, since a sync takes about a second."""

import json

from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.proxy.store.records import Outcome
from tests.support.tapes import score


def passes(pattern, trial=None, **fields):
    """Outcomes for t1, t2, ... from a string: 1 passes, 0 fails, ? has no score, and a dot has no row."""
    return [
        Outcome(task=f"t{number}", trial=trial, score=None if mark == "?" else float(mark), **fields)
        for number, mark in enumerate(pattern, 1)
        if mark != "."
    ]


def add(store, label, outcomes):
    """Score the cell `arm name=value`, in a run of that name."""
    arm, *factors = label.split()
    score(store, label, arm, outcomes, factors=dict(factor.split("=") for factor in factors))


def analyzer(store, *arguments, status=0):
    result = CliRunner().invoke(
        main, ["--store", str(store.root), *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def report_json(store, *arguments):
    return json.loads(analyzer(store, "report", "--format", "json", *arguments).stdout)


def labelled(parts):
    return {part.label: part for part in parts}


def flat(text):
    """Text without its line breaks and padding."""
    return " ".join(text.split())
