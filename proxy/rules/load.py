"""Reading rules from the user's files and from the built-in presets."""

from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean, read_settings
from memtoll.proxy.rules.model import Rules, parse_rules


def preset_names() -> list[str]:
    folder = resources.files(__package__) / "presets"
    return sorted(file.name.removesuffix(".toml") for file in folder.iterdir() if file.name.endswith(".toml"))


def preset_text(name: str) -> str:
    if name not in (known := preset_names()):
        raise InputError(
            f"There is no preset {name!r}.{did_you_mean(name, known)} The presets are {', '.join(known)}."
        )
    return (resources.files(__package__) / "presets" / f"{name}.toml").read_text(encoding="utf-8")


def load_rules(files: Iterable[str | Path] = (), presets: Iterable[str] = ()) -> Rules:
    """The user's files, which take precedence, and then the presets."""
    sources = [(str(file), read_settings(Path(file))) for file in files]
    sources += [(f"the preset {name}", preset_text(name)) for name in presets]
    return parse_rules([text for _, text in sources], [name for name, _ in sources])
