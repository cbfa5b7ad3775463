import pytest

from memtoll.harness.ownwork.imports import local_imports
from memtoll.harness.study.plan.load import load_study
from tests.support.ownwork import write_study
from tests.support.studies import append, study_cli

MODULES = {
    "first.py": "import json, second",
    "second.py": "import first",
    "unused.py": "",
    "broken.py": "def (",
    "pack/__init__.py": "",
    "pack/inner.py": "from . import sibling",
    "pack/sibling.py": "",
    "plain/leaf.py": "",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in MODULES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("import os, mine", ""),
        ("def f():\n    from first import x", "first.py second.py"),
        ("from pack.inner import *", "pack/__init__.py pack/inner.py pack/sibling.py"),
        ("from plain import leaf", "plain/leaf.py"),
        ("importlib.import_module('plain.leaf')", "plain/leaf.py"),
        ("import broken", "broken.py"),
    ],
)
def test_local_imports_are_followed_at_any_depth(folder, source, found):
    (folder / "mine.py").write_text(source)
    assert local_imports(folder / "mine.py", folder) == {folder / name for name in found.split()}


def test_a_lock_sees_a_helper_of_a_memory_and_of_a_scorer(folder):
    (folder / "mine.py").write_text("import first")
    (folder / "marks.py").write_text("import plain.leaf")
    file = write_study(folder, 'scoring.match = "marks:f"', arms='mine = { memory = "mine:M" }')
    lock = ("lock", file, "--store", folder / "store")
    study_cli(*lock)
    before = load_study(file).snapshot
    append(folder / "unused.py", "X = 1")
    study_cli(*lock)
    append(folder / "plain" / "leaf.py", "X = 1")
    after = load_study(file).snapshot
    assert after.cells == before.cells
    assert after.scorers != before.scorers
    append(folder / "second.py", "X = 1")
    assert "no longer count for mine\n" in study_cli(*lock, status=2).stderr
