import functools
import hashlib
import json
import shutil
from pathlib import Path

import duckdb
import polars as pl
import pytest

from memtoll.harness.study.bundle import differences, write
from memtoll.harness.study.bundle.verify import verify_bundle
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.plan.lock_file import read_lock
from memtoll.harness.study.verdict.import_results import import_results
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from tests.support.studies import COMMAND, Folder, answer, study_cli
from tests.support.tapes import record
from tests.support.upstream import Upstream

FIXTURES = Path(__file__).parents[3] / "fixtures"
KEYS = ("planted-in-env", "planted-in-url", "planted-in-rules")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Locked late, changed once, and in a store with somebody else's run."""
    with Upstream(answer) as upstream:
        folder = Folder(tmp_path_factory.mktemp("bundled"), upstream)
        (folder.path / "rules.toml").write_text(f"# kept in {folder.path}, token=sk-{KEYS[2]}\n")
        folder.change(upstream=f"{upstream.base_url}?code={KEYS[1]}")
        folder.change_runner(env={"GATEWAY": KEYS[0]}, rules=str(folder.path / "rules.toml"), command=COMMAND)
        record(folder.store, "other", [{"prompt": "somebody else's prompt"}], arm="none")
        folder.run()
    folder.cli("lock")
    folder.change(max_spend=2)
    folder.cli("lock", "--reason", "a cap was forgotten")
    folder.cli("bundle", "-o", folder.path / "bundle")
    return folder


@pytest.fixture
def bundle(study, tmp_path):
    return Path(shutil.copytree(study.path / "bundle", tmp_path / "copy [1]"))


def contents(bundle):
    """Everything in it, unpacked."""
    files = [path for path in bundle.rglob("*") if path.is_file()]
    plain = [path.read_text() for path in files if path.suffix not in (".zst", ".parquet")]
    rows = [str(pl.read_parquet(path.read_bytes()).to_dicts()) for path in files if path.suffix == ".parquet"]
    tape = [repr(list(SegmentReader(segment))) for segment in Store(bundle).segments()]
    return "\n".join(plain + rows + tape)


def edit(path, old, new):
    text = path.read_bytes().decode()
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode())


def regenerate_sums(bundle, hashes_of_pages=False):
    def sha(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()

    if hashes_of_pages:
        manifest = json.loads((bundle / "bundle.json").read_text())
        manifest["readable"] = {name: sha(bundle / name) for name in manifest["readable"]}
        (bundle / "bundle.json").write_text(json.dumps(manifest))
    files = (path for path in bundle.rglob("*") if path.is_file() and path.name != "SHA256SUMS")
    (bundle / "SHA256SUMS").write_text("".join(f"{sha(it)}  ./{it.relative_to(bundle)}\n" for it in files))


def differing(bundle):
    return {problem.split()[0].strip(":,") for problem in verify_bundle(bundle).problems}


def test_a_bundle_whose_tape_was_taken_out_does_not_verify(bundle):
    shutil.rmtree(bundle / "tape")
    regenerate_sums(bundle)
    (problem,) = verify_bundle(bundle).problems
    assert problem.startswith("tape: it is missing")


def test_a_bundle_verifies_and_is_left_as_it_was(bundle):
    before = {path: path.stat().st_mtime_ns for path in bundle.rglob("*")}
    printed = study_cli("verify", bundle).stdout
    assert "agree with its tape" in printed
    assert "not recomputed" not in printed
    assert printed.endswith("Verdict: PARTIAL\n")
    assert {path: path.stat().st_mtime_ns for path in bundle.rglob("*")} == before


def test_the_receipt_tells_of_a_late_lock_and_of_each_deviation(bundle):
    receipt = (bundle / "RECEIPT.md").read_text()
    assert "locked after 6 test episodes existed" in receipt
    for page in ("RECEIPT.md", "DEVIATIONS.md", "report.md", "report.html"):
        assert "a cap was forgotten" in (bundle / page).read_text()
        assert "max_spend: not set" in (bundle / page).read_text()


def test_a_bundle_holds_no_key_no_local_path_and_no_other_run(study, bundle):
    everything = contents(bundle)
    assert "solve t1 with a note" in everything
    for secret in (*KEYS, str(study.path.parent), str(Path(COMMAND[0]).parent), "somebody else"):
        assert secret not in everything
    assert "not an empty folder" in study.cli("bundle", "-o", bundle, status=2).stderr


def test_without_bodies_every_figure_remains_and_a_changed_outcome_still_fails(study, tmp_path):
    study.cli("bundle", "--no-bodies", "-o", tmp_path / "lean")
    lean = tmp_path / "lean"
    assert "solve t" not in contents(lean)
    assert (lean / "report.json").read_text() == (study.path / "bundle" / "report.json").read_text()
    flip_outcomes(lean)
    assert differing(lean) == {
        "results.csv",
        "report.json",
        "verdict.json",
        "report.md",
        "report.html",
        "RECEIPT.md",
    }


def flip_outcomes(bundle):
    file = bundle / "rows" / "tape_outcomes.parquet"
    copy = shutil.copy(file, bundle.parent / "outcomes.parquet")
    duckdb.sql(f"SELECT * REPLACE (1 - score AS score) FROM '{copy}'").write_parquet(str(file))
    regenerate_sums(bundle)


def test_rows_that_the_tape_does_not_bear_out_fail(bundle):
    flip_outcomes(bundle)
    assert "rows, against the tape: score for none t" in "\n".join(verify_bundle(bundle).problems)


def test_each_changed_file_is_named_though_the_sums_were_regenerated(bundle):
    changes = {
        "results.csv": ("none,{},t1,1,0", "none,{},t1,1,1"),
        "report.json": ('"rescued": 2', '"rescued": 3'),
        "verdict.json": ("DIRECTION_ONLY", "SUPPORTED"),
        "report.md": ("| 33.3% |", "| 0.0% |"),
        "report.html": (">33.3%<", ">0.0%<"),
        "RECEIPT.md": ("| 0.3333 |", "| 0.0000 |"),
        "DEVIATIONS.md": ("forgotten", "planned"),
        "prices.json": ("1.0", "0.1"),
        "study.toml": ("max_spend = 2", "max_spend = 3"),
    }
    for name, change in changes.items():
        edit(bundle / name, *change)
    regenerate_sums(bundle, hashes_of_pages=True)
    printed = study_cli("verify", bundle, status=1).stdout
    assert {line.split()[1].strip(":") for line in printed.splitlines()} == set(changes)
    assert 'results.csv: score for none t1 1 is "1", and should be "0"' in printed
    assert "report.json: comparisons[notes].rescued is 3, and should be 2" in printed


def test_links_strangers_and_missing_or_changed_files_are_named_and_nothing_is_followed(bundle, tmp_path):
    outside = (bundle / "results.csv").rename(tmp_path / "outside.csv")
    (bundle / "results.csv").symlink_to(outside)
    (bundle / "scorer.py").write_text("raise SystemExit")
    edit(bundle / "report.md", "#", "##")
    with (bundle / "SHA256SUMS").open("a") as sums:
        sums.write(f"{hashlib.sha256(outside.read_bytes()).hexdigest()}  ../outside.csv\n")
    assert sorted(verify_bundle(bundle).problems) == [
        "../outside.csv is listed in SHA256SUMS but is missing.",
        "report.md does not match its sum.",
        "results.csv is a link, which a bundle never holds.",
        "results.csv is listed in SHA256SUMS but is missing.",
        "scorer.py is an extra file, not listed in SHA256SUMS.",
    ]


def test_an_unsound_or_newer_bundle_gets_a_plain_answer(bundle, tmp_path):
    assert "is not a bundle" in study_cli("verify", tmp_path, status=2).stderr
    (bundle / "plan.json").write_text("[]")
    (bundle / "claims.txt").write_text("all is well")
    regenerate_sums(bundle)
    assert differing(bundle) == {"plan.json", "claims.txt"}
    edit(bundle / "bundle.json", '"format": 1', '"format": 2')
    assert "upgrade" in study_cli("verify", bundle, status=2).stderr


def test_another_release_may_reword_and_add_keys_but_not_move_or_drop_a_figure():
    stated = {
        "cells": [{"arm": "a", "factors": {}, "passed": 1, "success_rate": 0.1 + 0.2}],
        "notes": ["old"],
    }

    def found(**cell):
        later = {"cells": [{**stated["cells"][0], "success_rate": 0.3, **cell}], "notes": ["new", "words"]}
        return list(differences.in_json(stated, later, same_code=False))

    assert found(added_later=5) == []
    assert found(passed=2) == ["cells[a].passed is 1, and should be 2"]
    assert found(cost_usd=1.0) == ["cells[a].cost_usd is missing"]


@pytest.mark.parametrize("vocabulary", [True, False])
def test_a_bundle_of_format_1_verifies_for_ever_with_or_without_the_vocabulary(memtoll, tmp_path, vocabulary):
    if vocabulary:
        printed = study_cli("verify", FIXTURES / "bundle-1").stdout
    else:
        empty = dict.fromkeys(["TIKTOKEN_CACHE_DIR", "XDG_CACHE_HOME", "HOME", "TMPDIR"], str(tmp_path))
        printed = memtoll("study", "verify", FIXTURES / "bundle-1", env=empty).stdout
        assert "not recomputed from its tape: its token counter was tiktoken, and here it is rough" in printed
    assert printed.endswith("Verdict: SUPPORTED\n")


def test_pages_that_another_release_wrote_are_still_checked(tmp_path):
    bundle = Path(shutil.copytree(FIXTURES / "bundle-1", tmp_path / "bundle"))
    edit(bundle / "RECEIPT.md", "| 0.1250 |", "| 0.0000 |")
    edit(bundle / "report.md", "Verdict: SUPPORTED", "Verdict: PARTIAL")
    regenerate_sums(bundle, hashes_of_pages=True)
    edit(bundle / "report.html", ">12.5%<", ">0.0%<")
    regenerate_sums(bundle)
    assert differing(bundle) == {"RECEIPT.md", "report.md", "report.html"}


def test_a_study_locked_by_format_1_still_matches_its_lock(tmp_path):
    folder = shutil.copytree(FIXTURES / "locked-1", tmp_path / "study")
    assert "(locked)" in study_cli("run", folder, "--dry-run", "--store", tmp_path / "store").stdout
    assert [revision.reason for revision in read_lock(folder / "study.lock").revisions] == [
        None,
        "a higher cap",
    ]


def test_a_bundle_is_verified_by_the_methods_that_made_it_and_todays_answer_is_given_too(
    tmp_path, monkeypatch
):
    (tmp_path / "none.csv").write_text("task,success\n" + "".join(f"t{n},{int(n > 7)}\n" for n in range(16)))
    (tmp_path / "mem.csv").write_text("task,success\n" + "".join(f"t{n},1\n" for n in range(8)))
    (tmp_path / "study.toml").write_text("""
        name = "s"
        kind = "results"
        baseline = "none"
        results = "{arm}.csv"
        arms = { none = {}, mem = {} }
        claims = [{ kind = "gain", arm = "mem" }]
    """)
    bundle = tmp_path / "bundle"
    monkeypatch.setattr(write, "METHODS", 1)
    monkeypatch.setattr(write, "analyse", functools.partial(write.analyse, methods=1))
    import_results(study := load_study(tmp_path), store := Store(tmp_path / "store"), print)
    write.write_bundle(study, store, bundle, print, bodies=False)

    printed = study_cli("verify", bundle).stdout
    assert "today DIRECTION_ONLY: mem scores higher than the baseline" in printed and printed.endswith(
        "Verdict: SUPPORTED\n"
    )
    edit(bundle / "bundle.json", '"methods": 1', '"methods": 99')
    assert "upgrade" in study_cli("verify", bundle, status=2).stderr
