"""The test for CI that docs/report.md offers, run as it is written, against the stand-in model."""

import os
import re
import sys
from pathlib import Path

from memtoll.harness.standin import serve

ROOT = Path(__file__).parents[1]


def test_the_pytest_recipe_passes_and_leaves_the_answer_for_the_workflow(tmp_path, monkeypatch):
    recipe = re.search(r"```python\n(.*?)```", (ROOT / "docs/report.md").read_text(), re.DOTALL)[1]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    exec(recipe, names)
    with serve() as upstream:
        monkeypatch.setenv("OPENAI_BASE_URL", upstream)
        names["test_memory_earns_its_cost"](tmp_path)
    assert "Use notes. It helps: 100.0% of 8 tasks pass" in (tmp_path / "memory.md").read_text()
