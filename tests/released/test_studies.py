"""Studies that release 1 locked and finished stay valid, and pay for nothing again.

One uses the built-in presets. The other uses the user's own memory and scorer, on the stand-in model.
"""

import json
import shutil
from pathlib import Path

import pytest

from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import Call, Scoring
from tests.support.studies import study_cli

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=["preset-study-1", "own-work-study-1"])
def folder(request, tmp_path):
    return shutil.copytree(FIXTURES / request.param, tmp_path / "study")


def study(command, folder, *options):
    return study_cli(command, folder, "--store", folder / "store", *options)


def calls(folder, origin):
    records = (record for segment in Store(folder / "store").segments() for record in SegmentReader(segment))
    return {record.id for record in records if isinstance(record, Call) and record.origin == origin}


def figures(report):
    cells = [(cell["arm"], cell["passed"], cell["calls"], cell["cost_usd"]) for cell in report["cells"]]
    gains = [(each["arm"], each["gain"], each["p"], each["verdict"]) for each in report["comparisons"]]
    verdict = report["study"]
    return cells, gains, verdict["verdict"], verdict["registration"], verdict["spent_usd"]


def assert_reports_what_the_release_did(folder):
    released, now = (folder / "released-report.json", folder / "study-output" / "report.json")
    assert figures(json.loads(now.read_text())) == figures(json.loads(released.read_text()))


def test_a_finished_study_runs_nothing_and_bundles(folder, tmp_path):
    lock, segments = (folder / "study.lock").read_bytes(), Store(folder / "store").segments()
    assert "already holds this plan" in study("lock", folder).stdout
    study("run", folder)
    assert Store(folder / "store").segments() == segments
    assert (folder / "study.lock").read_bytes() == lock
    assert_reports_what_the_release_did(folder)
    study("bundle", folder, "-o", tmp_path / "bundle")
    assert "Verified" in study_cli("verify", tmp_path / "bundle").stdout


def test_a_study_killed_before_it_kept_any_outcome_resumes_from_the_tape_alone(folder):
    for segment in Store(folder / "store").segments():
        if any(isinstance(record, Scoring) for record in SegmentReader(segment)):
            segment.path.unlink()
    paid = calls(folder, "upstream")
    study("run", folder)
    assert calls(folder, "upstream") == paid
    assert len(calls(folder, "replay")) == len(paid)
    assert_reports_what_the_release_did(folder)
