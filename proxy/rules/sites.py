"""Sites: patterns for the functions on a caller's stack."""

import functools
from fnmatch import fnmatchcase

Sites = str | tuple[str, ...]
"""Each is `function` or `module:function`, with wildcards. A method may be named with its class."""


def each_site(sites: Sites) -> tuple[str, ...]:
    return (sites,) if isinstance(sites, str) else sites


@functools.lru_cache(maxsize=8192)
def is_on_stack(sites: Sites, stack: tuple[str, ...]) -> bool:
    return any(_matches(pattern, frame) for pattern in each_site(sites) for frame in stack)


def _matches(pattern: str, frame: str) -> bool:
    module, _, function = pattern.rpartition(":")
    frame_module, _, qualified = frame.rpartition(":")
    return fnmatchcase(frame_module, module or "*") and (
        fnmatchcase(qualified, function) or fnmatchcase(qualified.rpartition(".")[2], function)
    )
