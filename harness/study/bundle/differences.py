"""Differences between what a bundle states and what was recomputed. No I/O."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from memtoll.harness.study.plan.snapshot import shown

# What another release may word, find or list differently. It is compared only under the same code.
_WORDS = frozenset(
    {"notes", "sections", "findings", "checks_not_run", "checks_passed"}
    | {"caveats", "statement", "remark", "scope", "price"}
    | {"answer", "recommendation"}  # a finding can withhold it
)
# Format 1 has these wherever this release does. Other keys may have been added since.
_FIXED = frozenset(
    {"cells", "comparisons", "contrasts", "study", "claims", "status", "evidence", "estimate", "verdict"}
    | {"arm", "factors", "tasks", "trials", "passed", "success_rate", "interval", "task_results", "score"}
    | {"rescued", "harmed", "gain", "p", "p_adjusted", "change", "input_tokens", "output_tokens", "cost_usd"}
    | {"registration", "deviations", "unfinished", "test_runs_under_changed_plan", "spent_usd", "stand_in"}
)


def _name(item: Any, index: int) -> str:
    if isinstance(item, dict) and isinstance(item.get("factors"), dict) and "arm" in item:
        return " ".join([item["arm"], *(f"{name}={value}" for name, value in item["factors"].items())])
    return item["task"] if isinstance(item, dict) and "task" in item else str(index + 1)


def _same(stated: Any, found: Any) -> bool:
    if {type(stated), type(found)} in ({float}, {int, float}):
        return abs(stated) < 1e300 and math.isclose(stated, found, rel_tol=1e-9, abs_tol=1e-12)
    return type(stated) is type(found) and bool(stated == found)


def in_json(stated: Any, found: Any, *, same_code: bool, place: str = "") -> Iterator[str]:
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in {**found, **stated}:
            inner = f"{place}.{key}" if place else key
            if key in stated and key in found:
                if same_code or key not in _WORDS:
                    yield from in_json(stated[key], found[key], same_code=same_code, place=inner)
            elif same_code or key in _FIXED:
                yield f"{inner} is {'missing' if key in found else 'extra'}"
    elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        for index, (one, other) in enumerate(zip(stated, found, strict=True)):
            yield from in_json(one, other, same_code=same_code, place=f"{place}[{_name(other, index)}]")
    elif not _same(stated, found):
        yield f"{place or 'it'} is {shown(stated)}, and should be {shown(found)}"


def corrections(made: dict[str, Any], today: dict[str, Any]) -> Iterator[str]:
    """Where today's methods change a figure or a verdict. A figure that was not given before is no change."""

    def given(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: given(value) for key, value in part.items() if value or key in _FIXED}
        return [given(item) for item in part] if isinstance(part, list | tuple) else part

    return in_json(given(made), given(today), same_code=False)


def in_rows(
    stated: Iterable[Sequence[Any]], found: Iterable[Sequence[Any]], columns: Sequence[str], keys: int
) -> Iterator[str]:
    """The first `keys` columns name a row."""
    listed = list(stated)
    ours, theirs = {tuple(row[:keys]): row for row in listed}, {tuple(row[:keys]): row for row in found}
    counts = Counter(tuple(row[:keys]) for row in listed)
    for key in {**theirs, **ours}:
        row = " ".join(str(part) for part in key if part not in (None, "{}"))
        if key not in ours or key not in theirs or len(ours[key]) != len(columns) or counts[key] > 1:
            yield f"the row for {row} is {'missing' if key not in ours else 'extra or malformed'}"
            continue
        for column, one, other in zip(columns, ours[key], theirs[key], strict=True):
            if not _same(one, other):
                yield f"{column} for {row} is {shown(one)}, and should be {shown(other)}"


def in_text(stated: str, found: str) -> Iterator[str]:
    ours, theirs = stated.split("\n"), found.split("\n")
    if len(ours) != len(theirs):
        yield f"it has {len(ours)} lines, and should have {len(theirs)}"
    for number, (one, other) in enumerate(zip(ours, theirs, strict=False), 1):
        if one != other:
            start = max(next((i for i, c in enumerate(one) if other[i : i + 1] != c), len(one)) - 40, 0)
            yield f"line {number} has {shown(one[start:])}, and should have {shown(other[start:])}"
            return
