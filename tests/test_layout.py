"""What keeps the source easy to find one's way in."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = [
    file for folder in ("proxy", "sql", "analyzer", "harness") for file in (ROOT / folder).rglob("*.py")
]


def test_a_class_name_means_one_thing():
    homes = defaultdict(list)
    for file in SOURCE:
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(file.relative_to(ROOT)))

    assert homes["CellKey"] == ["proxy/common/cell.py"]
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
