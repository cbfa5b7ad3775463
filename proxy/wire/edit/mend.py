"""Sweeping away what is marked, and leaving a conversation that its API accepts.

Only what an edit touched is mended: a request that was odd before stays odd in the same way.
"""

from typing import Any

from memtoll.proxy.wire.apis import DIALECTS
from memtoll.proxy.wire.edit.nodes import PLACEHOLDER, discard, is_discarded, pass_on_cache_mark, sweep
from memtoll.proxy.wire.edit.shapes import Shape, is_cache_point, is_call, is_result, is_thought
from memtoll.proxy.wire.messages import role_of
from memtoll.proxy.wire.values import Object, as_list, as_object, as_text, objects


def mend(shape: Shape, fields: Object) -> None:
    for key in DIALECTS[shape.api].preamble:
        value = fields.get(key)
        blocks = value.get(shape.content) if isinstance(value, dict) else value
        if isinstance(blocks, list) and sweep(blocks) and not blocks:
            del fields[key]
    if isinstance(turns := fields.get(shape.turns), list) and turns:
        fields[shape.turns] = _mended(shape, objects(turns))


def _mended(shape: Shape, turns: list[Object]) -> list[Object]:
    lost_calls = {id(turn) for turn in turns if any(map(is_discarded, _calls(shape, turn)))}
    if shape.api == "responses":
        lost_calls |= _before_lost_calls(turns)
    earlier: list[Any] = []
    for turn in turns:
        _sweep_turn(shape, turn, earlier)
        if not is_discarded(turn):
            earlier = as_list(turn.get(shape.content))
    if not any(map(is_discarded, turns)):
        return turns
    if shape.api == "responses":
        _drop_orphaned_reasoning(turns)
    kept = _closed_up(shape, turns, lost_calls)

    if _side(turns[-1]) != "assistant":
        # What the model said on its way to a call that has gone would be taken as the start of its answer.
        while kept and id(kept[-1]) in lost_calls and not _calls(shape, kept[-1]):
            kept.pop()
        if not kept or _side(kept[-1]) == "assistant" or all(_side(turn) == "system" for turn in kept):
            kept.append(shape.user_turn(PLACEHOLDER))
    if not kept or (shape.alternates and _side(kept[0]) == "assistant" != _side(turns[0])):
        kept.insert(0, shape.user_turn(PLACEHOLDER))
    return kept


def _side(turn: Object) -> str:
    kind = as_text(turn.get("type"))
    if kind.endswith("_output"):
        return "tool"
    return "assistant" if kind.endswith("_call") or kind == "reasoning" else role_of(turn.get("role"))


def _calls(shape: Shape, turn: Object) -> list[Object]:
    blocks = [block for block in objects(turn.get(shape.content)) if is_call(block)]
    return [*blocks, *objects(turn.get("tool_calls")), *objects(turn.get("function_call"))]


def _sweep_turn(shape: Shape, turn: Object, earlier: list[Any]) -> None:
    """A turn that is left with nothing to say is marked in its turn."""
    content = turn.get(shape.content)
    for block in objects(content):
        if is_result(block) and not is_discarded(block):
            sweep(as_list((as_object(block.get("toolResult")) or block).get("content")))
    sweep(as_list(turn.get("output")))
    is_touched = isinstance(content, list) and sweep(content, earlier)
    if is_touched and not content:
        turn[shape.content] = [] if shape.alternates else ""
    for key in ("tool_calls", "function_call"):
        calls = as_list(turn.get(key))
        if sweep(calls):
            is_touched = True
            if not calls:
                del turn[key]
    if is_touched and not (_said(shape, turn) or _calls(shape, turn) or turn.get("images")):
        discard(turn)
    if is_discarded(turn):
        for block in objects(turn.get(shape.content)):
            pass_on_cache_mark(block, earlier)


def _blocks(shape: Shape, turn: Object) -> list[Any]:
    content = turn.get(shape.content)
    if isinstance(content, str):
        return [shape.text_block(content)] if content.strip() else []
    return as_list(content)


def _said(shape: Shape, turn: Object) -> list[Any]:
    return [block for block in _blocks(shape, turn) if not (is_thought(block) or is_cache_point(block))]


def _closed_up(shape: Shape, turns: list[Object], lost_calls: set[int]) -> list[Object]:
    """Two turns of one side that now meet become one."""
    kept: list[Object] = []
    gap: list[Object] = []
    for turn in turns:
        if is_discarded(turn):
            gap.append(turn)
            continue
        if gap and shape.api != "responses":
            if kept and _side(kept[-1]) == _side(turn) in ("user", "assistant"):
                gap.insert(0, kept.pop())
                _prepend(shape, gap[0], turn)
            _inherit_thoughts(shape, turn, [each for each in gap if id(each) in lost_calls])
        kept.append(turn)
        gap = []
    return kept


def _prepend(shape: Shape, first: Object, turn: Object) -> None:
    contents = [each.get(shape.content) or "" for each in (first, turn)]
    if all(isinstance(content, str) for content in contents):
        turn[shape.content] = "\n\n".join(filter(None, contents))
    else:
        own = _blocks(shape, turn)
        opening = next((index for index, block in enumerate(own) if not is_thought(block)), len(own))
        added = [block for block in _blocks(shape, first) if not is_thought(block)]
        turn[shape.content] = own[:opening] + added + own[opening:]
    for key in ("images", "tool_calls"):
        if first.get(key):
            turn[key] = as_list(first[key]) + as_list(turn.get(key))


def _inherit_thoughts(shape: Shape, turn: Object, gone: list[Object]) -> None:
    """Claude thinks at the start of a run of tool calls, and wants that thinking back before the first."""
    if gone and shape.api != "gemini" and _calls(shape, turn):
        own, thoughts = _blocks(shape, turn), list(filter(is_thought, _blocks(shape, gone[0])))
        if thoughts and not any(map(is_thought, own)):
            turn[shape.content] = thoughts + own


def _before_lost_calls(items: list[Object]) -> set[int]:
    """In the Responses API, what the model said with a call is in the items before it."""
    found: set[int] = set()
    run: list[Object] = []
    for item in items:
        run = [*run, item] if _side(item) == "assistant" else []
        if is_discarded(item) and as_text(item.get("type")).endswith("_call"):
            found.update(map(id, run))
    return found


def _drop_orphaned_reasoning(items: list[Object]) -> None:
    """The API wants a reasoning item together with the items that it led to, which it knows by their ids."""
    for index, item in enumerate(items):
        if item.get("type") != "reasoning":
            continue
        led_to = []
        for later in items[index + 1 :]:
            if _side(later) != "assistant" or later.get("type") == "reasoning":
                break
            led_to.append(later)
        if any(map(is_discarded, led_to)):
            discard(item)
            for later in led_to:
                if later.get("type", "message") in ("message", "function_call", "custom_tool_call"):
                    later.pop("id", None)
