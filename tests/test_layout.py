"""What keeps the source easy to find one's way in."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = [
    file for folder in ("proxy", "sql", "analyzer", "harness") for file in (ROOT / folder).rglob("*.py")
]


def types_in(file):
    """Each class and alias, with what it means. Aliases that are written alike mean the same."""
    for node in ast.parse(file.read_bytes()).body:
        match node:
            case ast.ClassDef(name=name):
                yield name, str(file.relative_to(ROOT))
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if not isinstance(value, ast.Call):
                yield name, ast.unparse(value)


def test_a_type_name_means_one_thing():
    meanings = defaultdict(set)
    for file in SOURCE:
        for name, meaning in types_in(file):
            if name[0].isupper() and not name.isupper():
                meanings[name].add(meaning)

    assert meanings["CellKey"] == {"proxy/common/cell.py"}
    assert meanings["Spelling"] == {"Callable[[str], str]"}
    assert {name: found for name, found in meanings.items() if len(found) > 1} == {}
