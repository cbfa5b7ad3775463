"""Small pieces of a finding's wording."""

from collections.abc import Iterable

_MOST_NAMES = 6
_MOST_LINES = 12


def listed(names: Iterable[str]) -> str:
    """`a, b and c`, cut short when there are many."""
    words = list(names)
    if len(words) > _MOST_NAMES:
        words[_MOST_NAMES - 1 :] = [f"{len(words) - _MOST_NAMES + 1:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def evidence(lines: Iterable[str]) -> tuple[str, ...]:
    """Lines without repeats, cut short when there are many."""
    kept = list(dict.fromkeys(lines))
    if len(kept) > _MOST_LINES:
        kept[_MOST_LINES - 1 :] = [f"and {len(kept) - _MOST_LINES + 1:,} more like these"]
    return tuple(kept)
