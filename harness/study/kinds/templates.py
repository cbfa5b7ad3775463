"""The files in `template_files/`, filled in for `study init`."""

import re
from importlib import resources

import tomli_w

from memtoll.harness.study.plan.kind import UNSET
from memtoll.harness.study.plan.schema import TomlValue


def toml_value(value: TomlValue) -> str:
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip()


def template_text(name: str) -> str:
    return (resources.files(__package__) / "template_files" / name).read_text(encoding="utf-8")


def filled_template(template: str, **values: str | None) -> dict[str, str]:
    """The template with each `$name` as a TOML string. One that is None is left for the user to set."""
    text = template_text(f"{template}.toml")
    filled = re.sub(r"\$([a-z]+)\b", lambda name: toml_value(values[name[1]] or UNSET), text)
    return {"study.toml": filled}
