"""The public interface as a flat list of lines, so that a release's list can be set against a later one's.

`python -m tests.support.interface` prints it. Each release keeps its list in `tests/fixtures/`.
"""

import dataclasses
import importlib
import inspect
from collections.abc import Iterator

import click
import duckdb
import msgspec

from memtoll import sql
from memtoll.analyzer import Report
from memtoll.analyzer.cli import main as analyzer
from memtoll.harness.cli import main as memtoll
from memtoll.harness.study.plan.kind import kind_named
from memtoll.harness.study.verdict.model import Verdict
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.load import preset_names

PUBLIC_MODULES = [
    "memtoll.proxy.tags",
    "memtoll.analyzer",
    "memtoll.harness.ownwork",
    "memtoll.harness.standin",
]


def commands(command, name) -> Iterator[str]:
    yield f"command {name}"
    for position, parameter in enumerate(each for each in command.params if isinstance(each, click.Argument)):
        yield f"command {name} argument {position} takes {parameter.nargs}"
    for option in (each for each in command.params if isinstance(each, click.Option)):
        for flag in (*option.opts, *option.secondary_opts):
            yield f"command {name} {flag}{'' if option.is_flag else ' VALUE'}"
            yield from (f"command {name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
            if option.multiple:
                yield f"command {name} {flag} repeats"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from commands(command.get_command(context, word), f"{name} {word}")


def columns() -> Iterator[str]:
    with duckdb.connect() as db:
        for statement in sql.statements():
            db.execute(statement)
        for view in sql.view_names():
            for name, kind, *_ in db.sql(f"DESCRIBE {view}").fetchall():
                yield f"view {view}.{name} {kind}"


def keys(shape, place) -> Iterator[str]:
    """Every key that JSON or TOML of this shape can have."""
    match shape:
        case msgspec.inspect.StructType() | msgspec.inspect.DataclassType():
            if tag := getattr(shape, "tag", None):
                place = f"{place}<{tag}>"
            for field in shape.fields:
                yield f"{place}.{field.encode_name}"
                yield from keys(field.type, f"{place}.{field.encode_name}")
        case msgspec.inspect.UnionType():
            for option in shape.types:
                yield from keys(option, place)
        case msgspec.inspect.Metadata():
            yield from keys(shape.type, place)
        case msgspec.inspect.CollectionType():
            yield from keys(shape.item_type, f"{place}[]")
        case msgspec.inspect.DictType():
            yield from keys(shape.value_type, f"{place}.*")
        case msgspec.inspect.LiteralType():
            yield from (f"{place} = {value}" for value in shape.values)


def arguments(function, name) -> Iterator[str]:
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{name}({parameter.name})"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({parameter.name}) is argument {position}"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"


def python_names() -> Iterator[str]:
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            value, place = getattr(module, name), f"python {module.__name__}.{name}"
            yield place
            if not inspect.isclass(value):
                yield from arguments(value, place)
                continue
            fields = (
                [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            )
            for member in {*dir(value), *fields} - set(dir(Exception)):
                if not member.startswith("_"):
                    yield f"{place}.{member}"
                    if inspect.isfunction(method := getattr(value, member, None)):
                        yield from arguments(method, f"{place}.{member}")
    yield from arguments(
        importlib.import_module("memtoll.analyzer").Analysis, "python memtoll.analyzer.Analysis"
    )


def interface() -> list[str]:
    shapes = {"json report": Report, "json verdict": Verdict, "rules file": Rules}
    shapes |= {f"study {kind}": kind_named(kind).shape for kind in ("commands", "results", "own-work")}
    lines = {*commands(memtoll, "memtoll"), *commands(analyzer, "analyzer"), *columns(), *python_names()}
    lines |= {
        line for place, shape in shapes.items() for line in keys(msgspec.inspect.type_info(shape), place)
    }
    lines |= {f"preset {name}" for name in preset_names()}
    return sorted(lines - {"rules file.texts"})  # no file has that key


if __name__ == "__main__":
    print("\n".join(interface()))
