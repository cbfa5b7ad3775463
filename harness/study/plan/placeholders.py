"""`{name}` in a command, a path or a variable. Values are put in once, and never read as anything else."""

import re
from collections.abc import Collection, Iterable, Mapping

from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean

# Other braces, such as those of JSON, stand for themselves.
_PLACEHOLDER = re.compile(r"\{\{([^\W\d][\w-]*)\}\}|\{([^\W\d][\w-]*)\}")


def names_in(templates: Iterable[str]) -> set[str]:
    return {found[2] for template in templates for found in _PLACEHOLDER.finditer(template) if found[2]}


def require_known(templates: Iterable[str], known: Collection[str], where: str) -> None:
    if unknown := names_in(templates) - set(known):
        name = min(unknown)
        hint = did_you_mean(name, known) or f" Those there are {', '.join(sorted(known))}."
        raise InputError(
            f"{where}: {{{name}}} is no placeholder.{hint} For the braces themselves, write {{{{{name}}}}}."
        )


def fill(template: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values[found[2]] if found[2] else f"{{{found[1]}}}", template)
