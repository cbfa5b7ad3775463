"""Settings files, read strictly: a wrong key gets its place and a suggestion."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from memtoll.proxy.common.decoding import decode_text, read_bytes
from memtoll.proxy.common.errors import InputError

T = TypeVar("T")


class StrictTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a settings file, which refuses a key that it does not know."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a space before it, that names the nearest choice; or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def read_settings(path: Path) -> str:
    """A settings file's text. Its accents stay as they were typed, since a study's lock hashes it."""
    return decode_text(read_bytes(path), str(path))


def convert(data: Any, shape: type[T], where: str) -> T:
    """Parsed TOML or JSON as `shape`, a struct that forbids unknown fields."""
    if complaint := next(_unknown_keys(data, inspect.type_info(shape), ""), None):
        raise InputError(f"{where}: {complaint}")
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        place = re.sub(r"\[(\d+)\]", lambda index: f" #{int(index[1]) + 1}", path.strip("`."))
        problem = problem.replace("Object missing required field", "it needs the key")
        raise InputError(f"{where}{f', at {place}' if place else ''}: {problem}.") from error


def _unknown_keys(data: Any, shape: inspect.Type, place: str) -> Iterator[str]:
    dotted = f"{place}." if place else ""
    if isinstance(shape, inspect.UnionType):
        structs = [option for option in shape.types if isinstance(option, inspect.StructType)]
        if len(structs) > 1 and isinstance(data, dict):
            yield from _unknown_in_tagged(data, structs, place)
        else:
            for option in shape.types:
                yield from _unknown_keys(data, option, place)
    elif isinstance(shape, inspect.StructType) and isinstance(data, dict):
        known = {field.encode_name: field.type for field in shape.fields}
        for key, value in data.items():
            if key in known:
                yield from _unknown_keys(value, known[key], dotted + key)
            elif shape.forbid_unknown_fields and key != shape.tag_field:
                hint = did_you_mean(key, known) or f" The keys there are {', '.join(known)}."
                yield f"unknown key {key!r} {f'in {place}' if place else 'at the top level'}.{hint}"
    elif isinstance(shape, inspect.DictType) and isinstance(data, dict):
        for key, value in data.items():
            yield from _unknown_keys(value, shape.value_type, dotted + key)
    elif isinstance(shape, inspect.CollectionType) and isinstance(data, list):
        for number, item in enumerate(data, 1):
            yield from _unknown_keys(item, shape.item_type, f"{place} #{number}")


def _unknown_in_tagged(data: dict[str, Any], structs: list[inspect.StructType], place: str) -> Iterator[str]:
    key = str(structs[0].tag_field)
    by_tag = {str(struct.tag): struct for struct in structs}
    tag = str(data.get(key))
    if tag in by_tag:
        yield from _unknown_keys(data, by_tag[tag], place)
    else:
        problem = f"unknown {key} {tag!r} in {place}.{did_you_mean(tag, by_tag)}"
        problem = problem if key in data else f"{place} needs the key {key!r}."
        yield f"{problem} Choose from {', '.join(by_tag)}."
