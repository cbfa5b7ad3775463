"""What the name of an arm usually says of its memory."""

import re

BASELINE_NAMES = (
    "baseline",
    "none",
    "nomemory",
    "nomem",
    "withoutmemory",
    "control",
    "a0",
    "vanilla",
    "base",
)
"""In order of preference, as `bare` gives them."""

_NEUTRAL = re.compile("baseline|control|base")
_NO_MEMORY = re.compile("none|a0|vanilla|off|without|stateless|mem(ory)?off|(no|without)mem.*")
_FULL_CONTEXT = re.compile("full|whole|longcontext|everything|history|transcript")


def bare(name: str) -> str:
    """Without case or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def says_no_memory(name: str) -> bool:
    return bool(_NO_MEMORY.fullmatch(bare(name)))


def says_only_baseline(name: str) -> bool:
    """Such an arm usually has no memory, but may have an older one."""
    return bool(_NEUTRAL.fullmatch(bare(name)))


def says_full_context(name: str) -> bool:
    return bool(_FULL_CONTEXT.search(bare(name)))
