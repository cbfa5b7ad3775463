"""`params-differ`: an arm's task calls use another model or generation setting than its baseline's."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from memtoll.analyzer.audit.finding import Finding, NotRun, evidence
from memtoll.analyzer.audit.subject import AuditData
from memtoll.analyzer.document.numbers import series
from memtoll.proxy.common.text import shortened
from memtoll.proxy.wire.edit.tools import TOOL_SETTINGS

CODE = "params-differ"

_UNSET = "not set"
_MOST_FIXED_VALUES = 3  # with more on both sides, the runner sets it call by call
_LONGEST_VALUE = 80
_ABOUT_TOOLS = tuple(name for names in TOOL_SETTINGS.values() for name in names)
_SYNONYMS = {"max_completion_tokens": "max_tokens", "max_output_tokens": "max_tokens"}

_SETTINGS = """
    SELECT cell, purpose = 'task', request_model, params, count(*)
    FROM audit_calls WHERE is_task GROUP BY ALL ORDER BY count(*) DESC, request_model, params
"""

ParamCounts = list[tuple[dict[str, str], int]]
"""Each combination of settings that a cell sent, with its number of calls, commonest first."""


def check(subject: AuditData) -> Iterator[Finding | NotRun]:
    pairs = [pair for pair in subject.scope.pairs if subject.recorded.issuperset(pair)]
    if not pairs:
        yield subject.not_run(CODE, "no comparison has task calls recorded on both sides")
        return
    if unchecked := [pair[1] for pair in subject.scope.pairs if pair not in pairs]:
        yield NotRun(CODE, f"no task calls were recorded for {subject.named(unchecked)}, or for the baseline")
    sent: dict[int, ParamCounts] = defaultdict(list)
    untagged = set()
    for cell, tagged, model, params, calls in subject.rows(_SETTINGS):
        sent[cell].append((_flatten(json.loads(params or "{}") | {"model": model}), calls))
        if not tagged:
            untagged.add(cell)

    lines: dict[tuple[str, str, str], list[tuple[int, int]]] = defaultdict(list)
    weakened = []
    edited = {
        cell for (cell,) in subject.rows("SELECT DISTINCT cell FROM audit_calls WHERE had_memory_removed")
    }
    for baseline, arm in pairs:
        ours, theirs = sent[baseline], sent[arm]
        if untagged & {baseline, arm}:
            ours, theirs = _likeliest_task_calls(ours, theirs)
        declared = {name for name, _ in subject.factors(baseline).items() ^ subject.factors(arm).items()}
        for name in sorted({name for settings, _ in ours + theirs for name in settings} - declared):
            if edited & {baseline, arm} and name.startswith(_ABOUT_TOOLS):  # they went with the tools
                continue
            before, after = _shares(ours, name), _shares(theirs, name)
            if _differ(name, before, after):
                lines[name, _describe(before), _describe(after)].append((baseline, arm))
                if sum(min(share, after.get(value, 0)) for value, share in before.items()) <= 0.5:
                    weakened.append(arm)
    if lines:
        arms = subject.named(arm for found in lines.values() for _, arm in found)
        names = series(sorted({name for name, _, _ in lines}))
        yield Finding(
            CODE,
            "serious" if weakened else "warning",
            f"The task calls of {arms} differ from the baseline's in {names}, "
            "so a gain may come from that and not from memory.",
            evidence(
                f"{name}: {before} in {subject.named(b for b, _ in found)}; "
                f"{after} in {subject.named(a for _, a in found)}"
                for (name, before, after), found in sorted(lines.items())
            ),
            "Give every arm the same model and settings (a route's pin does so without editing the "
            "runner), or declare the setting as a factor.",
            subject.keys(weakened),
        )


def _flatten(params: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Settings by dotted name, as text in which 1 equals 1.0. A null is left out, like an absent key."""
    flat: dict[str, str] = {}
    for name, value in params.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{name}.")
        elif value is not None:
            plain = int(value) if isinstance(value, float) and value.is_integer() else value
            flat[_SYNONYMS.get(prefix + name, prefix + name)] = json.dumps(
                plain, ensure_ascii=False, sort_keys=True
            )
    return flat


def _likeliest_task_calls(baseline: ParamCounts, arm: ParamCounts) -> tuple[ParamCounts, ParamCounts]:
    """Untagged calls include memory's, so compare the baseline's usual settings with the arm's nearest."""
    usual = baseline[0][0]
    nearest = min(arm, key=lambda sent: len({name for name, _ in sent[0].items() ^ usual.items()}))
    steady = {name for name in usual if len(_shares(baseline, name)) == 1}
    varied = {name for settings, _ in baseline for name in settings} - steady
    kept = [{name: side[name] for name in side.keys() - varied} for side in (usual, nearest[0])]
    return [(kept[0], 1)], [(kept[1], 1)]


def _shares(sent: ParamCounts, name: str) -> dict[str, float]:
    calls: Counter[str] = Counter()
    for settings, number in sent:
        calls[settings.get(name, _UNSET)] += number
    total = calls.total()
    return {value: number / total for value, number in sorted(calls.items(), key=lambda v: (-v[1], v[0]))}


def _differ(name: str, before: dict[str, float], after: dict[str, float]) -> bool:
    if name == "seed":  # its value favours no arm
        return (_UNSET in before) != (_UNSET in after)
    return before.keys() != after.keys() and min(len(before), len(after)) <= _MOST_FIXED_VALUES


def _describe(shares: dict[str, float]) -> str:
    shown = {value: shortened(value, _LONGEST_VALUE) for value in shares}
    if len(shares) == 1:
        return series(shown.values())
    return series(f"{shown[value]} ({share:.0%} of calls)" for value, share in shares.items())
