"""Suggested rules as a file for the user to check."""

from collections.abc import Sequence

import tomli_w
from msgspec import Struct
from msgspec.structs import asdict

from memtoll.analyzer.db.suggest.purposes import CallGroup
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.rules.model import InjectedRule, MemoryToolRule, PurposeRule
from memtoll.proxy.rules.purposes import JUDGE, MEMORY_PURPOSES, OTHER, TASK


def starter_file(
    purposes: Sequence[tuple[CallGroup, PurposeRule]],
    markers: Sequence[InjectedRule] = (),
    tools: Sequence[MemoryToolRule] = (),
) -> str:
    lines = [
        "# Each rule is a guess: check it, then run `memtoll tags apply --rules FILE`.",
        f"# Purposes: {TASK}, {JUDGE}, and for memory {', '.join(MEMORY_PURPOSES)}.",
    ]
    for group, rule in purposes:
        lines += ["", f"# {counted(group.calls, 'call')}"]
        if group.stack:
            functions = (frame.rpartition(":")[2] for frame in group.stack[:4])
            lines.append(one_line(f"#   from {' < '.join(functions)}"))
        if group.template:
            lines.append(one_line(f"#   beginning: {group.template.strip()}"))
        if rule.name == OTHER:
            lines.append("#   Nothing says what these calls are for. Name their purpose.")
            lines.append("#   Left as it is, they are not counted as memory's.")
        lines += _table("purpose", rule)
    for marker in markers:
        lines += [
            "",
            "# The text under this heading varies. Check where it ends.",
            *_table("injected", marker),
        ]
    for tool in tools:
        lines += ["", *_table("memory_tool", tool)]
    if any(group.stack for group, _ in purposes):
        lines += [
            "",
            "# For task ids in later runs, name a function on the stack and its local that holds the id.",
            "# [[task]]",
            '# site = "run_task"',
            '# local = "task.id"',
        ]
    return "\n".join(lines) + "\n"


def _table(name: str, rule: Struct) -> list[str]:
    given = {key: value for key, value in asdict(rule).items() if value}
    return [f"[[{name}]]", tomli_w.dumps(given).strip()]
