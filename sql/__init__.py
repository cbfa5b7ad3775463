"""The database's schema, one object to a `.sql` file.

`tables/` holds what sync writes and `steps/` the working; both are internal. `views/` is what users query.
"""

import re
from graphlib import TopologicalSorter
from importlib import resources


def _read(folder: str) -> dict[str, str]:
    files = sorted((resources.files(__name__) / folder).iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".sql"): file.read_text("utf-8") for file in files if file.is_file()}


def table_names() -> list[str]:
    return list(_read("tables"))


def view_names() -> list[str]:
    return list(_read("views"))


def statements() -> list[str]:
    """Every CREATE statement, each after those that it reads from."""
    texts = _read("tables") | _read("steps") | _read("views")
    needs = {
        name: sorted(set(re.findall(r"\b(?:FROM|JOIN) (\w+)", text)) & texts.keys())
        for name, text in texts.items()
    }
    return [texts[name] for name in TopologicalSorter(needs).static_order()]
