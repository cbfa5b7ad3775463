"""The database's schema, one object to a `.sql` file.

`views/` is what users query. The rest is internal: `tables/` holds what sync reads off the tape, and `steps/`
the working between the two. A step that takes a look at the whole store is a table, made again after a sync,
since as a view it would be worked out several times in every query.
"""

import functools
import re
from graphlib import TopologicalSorter
from importlib import resources

_CREATE_STEP = "CREATE OR REPLACE TABLE"
_FILE_NAME = re.compile(r"(\w+)\.sql")  # not an editor's swap file or backup


def _read(folder: str) -> dict[str, str]:
    files = sorted((resources.files(__name__) / folder).iterdir(), key=lambda file: file.name)
    return {name[1]: file.read_text("utf-8") for file in files if (name := _FILE_NAME.fullmatch(file.name))}


def view_names() -> list[str]:
    return list(_read("views"))


@functools.cache
def statements() -> tuple[str, ...]:
    """Every CREATE statement, each after those that it reads from."""
    texts = _read("tables") | _read("steps") | _read("views")
    needs = {
        name: sorted(set(re.findall(r"\b(?:FROM|JOIN) (\w+)", text)) & texts.keys())
        for name, text in texts.items()
    }
    return tuple(texts[name] for name in TopologicalSorter(needs).static_order())


def steps(*, temporary: bool = False) -> list[str]:
    """The statements that work the steps again: in place, or as temporary tables that shadow them."""
    create = "CREATE OR REPLACE TEMP TABLE" if temporary else _CREATE_STEP
    return [text.replace(_CREATE_STEP, create) for text in statements() if _CREATE_STEP in text]
