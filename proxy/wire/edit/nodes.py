"""Marking objects of a parsed body, and taking them out of their lists."""

from typing import Any

from memtoll.proxy.wire.edit.shapes import is_cache_point, is_call, is_thought
from memtoll.proxy.wire.values import Object, objects

_MARK: Any = object()  # a key that no JSON has
_SIGNATURES = ("thoughtSignature", "thought_signature", "extra_content")

PLACEHOLDER = "(empty)"
"""Stands where all of a text has gone and the API requires one."""


def discard(node: Object) -> Object:
    node[_MARK] = True
    return node


def is_discarded(node: Any) -> bool:
    return isinstance(node, dict) and _MARK in node


def sweep(blocks: list[Any], earlier: list[Any] | None = None) -> bool:
    """Take the marked blocks out, and say whether there were any. `earlier` are those of the turn before."""
    if not any(map(is_discarded, blocks)):
        return False
    kept: list[Any] = []
    for index, block in enumerate(blocks):
        if is_discarded(block):
            pass_on_cache_mark(block, [*(earlier or ()), *kept])
            _pass_on_signature(block, blocks[index + 1 :])
        elif not is_cache_point(block) or (kept and not is_cache_point(kept[-1])):
            kept.append(block)
    blocks[:] = kept
    return True


def pass_on_cache_mark(block: Object, earlier: list[Any]) -> None:
    """The cached prefix now ends at the block before, so that the rest of it is still cached."""
    heirs = [each for each in objects(earlier) if not is_thought(each)]
    if heirs and block.get("cache_control"):
        heirs[-1].setdefault("cache_control", block["cache_control"])


def _pass_on_signature(block: Object, later: list[Any]) -> None:
    """Gemini signs only the first of a turn's calls, and refuses a turn whose first call is unsigned."""
    heirs = [each for each in objects(later) if is_call(each) or "function" in each]
    for key in _SIGNATURES:
        if heirs and key in block:
            heirs[0].setdefault(key, block[key])
