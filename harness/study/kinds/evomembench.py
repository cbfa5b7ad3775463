"""What `study init` writes for three of EvoMemBench's settings."""

import csv
import io
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from memtoll.analyzer.results.columns import flattened
from memtoll.analyzer.tables import read_table
from memtoll.harness.study.kinds.templates import filled_template, template_text
from memtoll.harness.study.plan.kind import TemplateOptions
from memtoll.proxy.common.decoding import warn
from memtoll.proxy.common.errors import InputError

SETTINGS = {
    "evomembench": "In-Episode-Execution/INEP-EXEC",
    "evomembench-tool": "Cross-Episode-Execution/Tool-Using/CROSSEP-TOOL",
    "evomembench-know": "Cross-Episode-Knowledge/CROSSEP-KNOW",
}
"""Each template, and the folder of its runner in a checkout."""

_KNOW_DATA = "CL-bench_context_ge5.jsonl"
_KNOW_TIERS = "tier_table_kit/difficulty_tiers.csv"
_PROBE = "import importlib.util; print(bool(importlib.util.find_spec('openai')))"
"""Each setting's runner needs that package."""
_CLONE = "Name the top folder of a clone of DSAIL-Memory/EvoMemBench."


def evomembench_files(template: str, options: TemplateOptions) -> dict[str, str]:
    """Each file's text by its name."""
    checkout = options.checkout and options.checkout.expanduser().absolute()
    if checkout and not (checkout / SETTINGS[template]).is_dir():
        raise InputError(f"{checkout} has no {SETTINGS[template]}. {_CLONE}", settings=("checkout",))
    own_python = checkout and checkout / ".venv" / "bin" / "python"
    python = options.python or (str(own_python) if own_python and own_python.exists() else "python")
    python = os.path.abspath(os.path.expanduser(python)) if os.sep in python else python
    if options.python or checkout:
        _check_python(python)
    values = {
        "name": options.name,
        "checkout": str(checkout) if checkout else None,
        "python": python,
        "upstream": options.upstream,
        "model": options.model,
    }
    if template == "evomembench":
        return filled_template(template, **values)
    files = {"run_cell.py": template_text(f"{template}.py.txt")}
    if template == "evomembench-know":
        if not checkout:
            raise InputError(f"The tasks' tiers come from the benchmark. {_CLONE}", settings=("checkout",))
        runner = checkout / SETTINGS[template]
        data = (options.folder.resolve() / options.data).resolve() if options.data else runner / _KNOW_DATA
        if not data.is_file():
            raise InputError(f"There is no {data}. Name the benchmark's file of tasks.", settings=("data",))
        values["data"] = str(data)
        files["tasks.csv"] = _tasks_with_tiers(data, runner / _KNOW_TIERS)
    return filled_template(template, **values) | files


def _check_python(python: str) -> None:
    """Only a warning, since the environment may be made later, or on the machine that will run the study."""
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE], capture_output=True, stdin=subprocess.DEVNULL, timeout=60
        )
    except OSError as error:
        fault = f"cannot be run ({error.strerror})"
    except subprocess.TimeoutExpired:
        fault = "does not answer"
    else:
        if (said := probe.stdout.strip()).endswith(b"True"):
            return
        fault = "lacks the openai package" if said.endswith(b"False") else "does not behave as Python 3"
    warn(
        f"The runner's interpreter, {python}, {fault}, so the study will fail. Install the setting's "
        "dependencies, and set `python` in study.toml to the interpreter that has them."
    )


def _tasks_with_tiers(data: Path, tier_file: Path) -> str:
    """A CSV of the tasks in the benchmark's order, each with the published tier of its context."""
    tiers = dict(_columns(tier_file, "context_id", "difficulty"))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", "context", "tier"])
    for task, context in _columns(data, "metadata.task_id", "metadata.context_id", also=["messages"]):
        if context not in tiers:
            raise InputError(
                f"{tier_file} has no tier for the context {context!r} of {data}. Name the benchmark's "
                f"{_KNOW_DATA}, or a part of it.",
                settings=("data",),
            )
        writer.writerow([task, context, tiers[context]])
    return text.getvalue()


def _columns(path: Path, first: str, second: str, also: Sequence[str] = ()) -> list[tuple[str, str]]:
    """Two columns of a file. Each record must have them, and those in `also`."""
    rows = flattened(read_table(path)).warn_of_notes().text_rows()
    for number, row in enumerate(rows, 1):
        for name in (*also, first, second):
            if row.get(name, "") in ("", "[]"):
                raise InputError(f"{path}: record {number} has no {name}. Use the file as it was published.")
    return [(row[first], row[second]) for row in rows]
