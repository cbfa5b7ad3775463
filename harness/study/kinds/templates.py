"""The templates of `study init` that are one file."""

import os
import re
from importlib import resources

import tomli_w

from memtoll.harness.study.plan.kind import UNSET, TemplateOptions
from memtoll.harness.study.plan.schema import TomlValue
from memtoll.proxy.common.errors import InputError


def toml_value(value: TomlValue) -> str:
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip()


def starter(template: str, **values: str | None) -> dict[str, str]:
    """The template with each `$name` as a TOML string. One that is None is left for the user to set."""
    text = (resources.files(__package__) / "template_files" / f"{template}.toml").read_text(encoding="utf-8")
    filled = re.sub(r"\$([a-z]+)\b", lambda name: toml_value(values[name[1]] or UNSET), text)
    return {"study.toml": filled}


def evomembench(options: TemplateOptions) -> dict[str, str]:
    checkout = options.checkout and options.checkout.expanduser().absolute()
    if checkout and not (checkout / "In-Episode-Execution" / "INEP-EXEC").is_dir():
        raise InputError(
            f"{checkout} has no In-Episode-Execution/INEP-EXEC. Name the top folder of a "
            "clone of DSAIL-Memory/EvoMemBench.",
            settings=("checkout",),
        )
    own_python = checkout and checkout / ".venv" / "bin" / "python"
    python = options.python or (str(own_python) if own_python and own_python.exists() else "python")
    return starter(
        "evomembench",
        name=options.name,
        checkout=str(checkout) if checkout else None,
        python=os.path.abspath(os.path.expanduser(python)) if os.sep in python else python,
        upstream=options.upstream,
        model=options.model,
    )
