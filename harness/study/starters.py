"""The templates of `study init` that are one file."""

import json
import re
from importlib import resources

from memtoll.harness.study.kinds import UNSET


def starter(template: str, **values: str | None) -> dict[str, str]:
    """The template with each `$name` as a TOML string. One that is None is left for the user to set."""
    text = (resources.files(__package__) / "templates" / f"{template}.toml").read_text(encoding="utf-8")
    filled = re.sub(
        r"\$([a-z]+)\b", lambda name: json.dumps(values[name[1]] or UNSET, ensure_ascii=False), text
    )
    return {"study.toml": filled}
