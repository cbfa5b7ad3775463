"""Replacing ranges of a message's text, which may be spread over several blocks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from memtoll.proxy.wire.apis import DIALECTS
from memtoll.proxy.wire.dialects.gemini import RESULT_KEYS
from memtoll.proxy.wire.edit.locate import Located, Uneditable, read
from memtoll.proxy.wire.edit.nodes import PLACEHOLDER, discard
from memtoll.proxy.wire.edit.shapes import Shape, is_call, is_result
from memtoll.proxy.wire.values import as_list, as_object, read_json


class Replacement(NamedTuple):
    start: int
    end: int
    text: str = ""
    """With none, the range is removed. Whole lines go with their line breaks."""


def replace_text(shape: Shape, located: Located, replacements: Sequence[Replacement]) -> None:
    holder, key, whole = located.holder, located.key, located.message.text
    if not whole:
        return
    content = holder[key] if isinstance(key, int) else as_object(holder).get(key)
    if key == "response":
        holder[key] = _as_response(content, _spliced(whole, replacements))
    elif isinstance(content, str):
        holder[key] = _spliced(whole, replacements)
        if not holder[key].strip():
            _empty(shape, located)
    else:
        blocks = as_list(content)
        texts = [_text_of(shape, block) for block in blocks]
        if "\n".join(filter(None, texts)) != whole:
            raise Uneditable("the text to change is not in a part that holds plain text")
        holder[key] = blocks = _replaced(shape, blocks, texts, replacements)
        if located.message.role == "tool" and not _spliced(whole, replacements).strip():
            blocks.append(shape.text_block(PLACEHOLDER))


def _empty(shape: Shape, located: Located) -> None:
    """A string has nothing left in it."""
    role = located.message.role
    if role == "tool" or (role == "user" and not located.nodes):
        located.holder[located.key] = PLACEHOLDER
    else:
        located.holder[located.key] = [discard({})]


def _text_of(shape: Shape, block: Any) -> str:
    if is_call(block) or is_result(block):
        return ""
    reader = DIALECTS["chat" if shape.takes_strings else shape.api].turns
    (said,) = read(next(iter(reader.values())), {shape.content: [block]})
    return said.text


def _replaced(
    shape: Shape, blocks: list[Any], texts: list[str], replacements: Sequence[Replacement]
) -> list[Any]:
    """New text goes in the first block that its range touches."""
    pending = sorted(replacements)
    start = 0
    for index, text in enumerate(texts):
        if not text:
            continue
        end = start + len(text)
        inside = [each for each in pending if each.start < end or each.end <= end]
        own = [
            Replacement(max(each.start - start, 0), max(each.end - start, 0), each.text) for each in inside
        ]
        pending = [each._replace(text="") for each in inside if each.end > end] + pending[len(inside) :]
        if (new := _spliced(text, own)) != text:
            blocks[index] = _with_text(shape, blocks[index], new)
        start = end + 1
    return blocks


def _with_text(shape: Shape, block: Any, text: str) -> Any:
    if not isinstance(block, dict):
        return text if text.strip() else discard({})
    if not text.strip():
        return discard(block)
    guarded = as_object(as_object(block.get("guardContent")).get("text"))
    if isinstance((guarded or block).get("text"), str):
        (guarded or block)["text"] = text
    else:  # data, which was read as its JSON
        kept = {key: block[key] for key in ("cache_control",) if key in block}
        block.clear()
        block.update(shape.text_block(text) | kept)
    return block


def _as_response(old: Any, text: str) -> Any:
    """Gemini takes only an object. A plain result stays under the key that it was wrapped in."""
    for key in RESULT_KEYS:
        if isinstance(as_object(old).get(key), str) and len(old) == 1:
            return {key: text}
    return as_object(read_json(text)) or {"result": text}


def _spliced(text: str, replacements: Sequence[Replacement]) -> str:
    for start, end, new in sorted(replacements, reverse=True):
        before, after = text[:start], text[end:]
        text = before + new + after if new or start == end else _closed_up(before, after)
    return text


def _closed_up(before: str, after: str) -> str:
    """Of the line breaks on both sides of a removal, the longer run stays. At either end, none does."""
    head, tail = before.rstrip("\r\n"), after.lstrip("\r\n")
    if not head or not tail:
        return head + tail
    return head + max(before[len(head) :], after[: len(after) - len(tail)], key=len) + tail
