"""What weakens one comparison's verdict, and what would settle it. Each is said beside the verdict."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from scipy.special import fdtrc

from memtoll.analyzer.audit.finding import Finding
from memtoll.analyzer.document.numbers import counted, points, series
from memtoll.analyzer.report.attributes import Values
from memtoll.analyzer.report.data import Pair, ReportData
from memtoll.analyzer.report.effects import gain_of
from memtoll.analyzer.report.model import Comparison, IfMissing
from memtoll.analyzer.report.units import clustered_by
from memtoll.analyzer.stats import ALPHA, Floats, Integers
from memtoll.analyzer.stats.paired import by_unit
from memtoll.analyzer.stats.power import fewest_units
from memtoll.analyzer.stats.signflip import sign_flip_test

MISSING_SCORES, CARRY_OVER = "missing-scores", "carry-over"
SCORE_THE_MISSING = (
    "Score those episodes. If the agent itself failed in them, count that with "
    "`memtoll report --errors-fail`, or `errors_fail` in a study's [analysis]."
)

_MANY_MISSING = 0.1  # for each paired task
_GROUPS_DIFFER = 0.1  # the p under which gains are taken to differ between groups
_CLUSTER_NAME = re.compile(
    r"(?:.*[\W_])?(?:conv|conversation|dialog(?:ue)?|session|thread|chat|user|owner|customer|patient|persona"
    r"|speaker|document|doc|repo|repository|project|cluster)[\W_]?(?:id|idx|index|name)?"
    r"|(?:.*[\W_])?(?:context|sample)[\W_]?(?:id|idx|index)",
    re.IGNORECASE,
)

WIDE_INTERVAL = Finding(
    "wide-interval",
    "note",
    "The test alone would give a verdict, but a few unseen tasks that go the other way could cancel it.",
    advice="Run more tasks, or more owners or clusters where those are the unit.",
)


def missing_scores(c: Comparison, missing: IfMissing) -> Finding:
    """`c` has the verdict of the scores that there are."""
    is_open = c.verdict == "inconclusive"
    lines = [
        f"{counted(len(tasks), 'task')} scored only in {cell.label}: {series(tasks)}"
        for cell, tasks in ((c.baseline, c.only_in_baseline), (c.key, c.only_in_arm))
        if tasks
    ]
    return Finding(
        MISSING_SCORES,
        "warning" if is_open and missing.scores < _MANY_MISSING * c.tasks else "serious",
        f"The result of {c.label} depends on {counted(missing.scores, 'missing score')}, which could put the "
        f"gain anywhere from {points(missing.lowest.estimate)} to {points(missing.highest.estimate)} points.",
        tuple(lines),
        SCORE_THE_MISSING,
        cells=(c.key,),
    )


def carry_over(c: Comparison, arms: Sequence[str]) -> Finding:
    """`c` has the verdict that independent tasks would get."""
    looks_decided = c.verdict != "inconclusive" or (c.p_adjusted is not None and c.p_adjusted < ALPHA)
    return Finding(
        CARRY_OVER,
        "serious" if looks_decided else "warning",
        f"Memory carried over between tasks in {series(arms)}, so they are not independent, and the interval "
        "and test describe this one order only.",
        advice=f"Run {fewest_units()} or more sequences, each from an empty memory. Give each its own owner, "
        "or name the attribute that they differ in as both `carries_over` and the cluster.",
        cells=(c.key,),
    )


def _few_owners(owners: int) -> Finding:
    return Finding(
        "few-owners",
        "note",
        f"This holds for {'this one owner' if owners == 1 else f'these {owners} owners'} only, as the task "
        "is the unit.",
        advice=f"With {fewest_units()} owners or more, it can speak for others too.",
    )


def about_units(
    data: ReportData,
    pairs: Sequence[Pair],
    comparisons: Sequence[Comparison],
    groupings: Mapping[str, Values],
) -> list[Finding]:
    """Why the task may be the wrong unit, where nobody has chosen one."""
    if data.options.cluster or data.units.name:
        return []
    if owners := data.units.few_owners:
        return [replace(_few_owners(owners), cells=tuple(c.key for c in comparisons))]
    return list(_unnamed_clusters(data, pairs, comparisons, groupings))


def _unnamed_clusters(
    data: ReportData,
    pairs: Sequence[Pair],
    comparisons: Sequence[Comparison],
    groupings: Mapping[str, Values],
) -> Iterator[Finding]:
    """Attributes that are named as clusters are, or whose groups differ so that a verdict depends on it."""
    for name, values in groupings.items():
        numbers = clustered_by(name, values, data.grid, data.options.methods).numbers
        named = _CLUSTER_NAME.fullmatch(name)
        if numbers is None or (name in data.options.by and not named):
            continue
        resting = []
        for pair, c in zip(pairs, comparisons, strict=True):
            if c.verdict != "inconclusive":
                gain = gain_of(data, pair)
                if named or _depends_on_groups(gain.scored(gain.paired), numbers[gain.paired]):
                    resting.append(c.key)
        if resting or (named and comparisons):
            yield Finding(
                "clustered-tasks",
                "warning",
                f"The tasks fall into {len(set(values.values())):,} groups by {name}. If a group shares a "
                "memory or a context, the intervals are too narrow and a verdict may be chance.",
                advice=f"Then use `memtoll report --cluster {name}`. If not, `memtoll report --cluster task` "
                "says that the tasks are independent.",
                cells=tuple(resting),
            )


def _depends_on_groups(differences: Floats, groups: Integers) -> bool:
    """The groups' gains differ by an analysis of variance, and a test over the groups would not reject."""
    sums, sizes = by_unit(differences, groups)
    if not fewest_units() <= len(sums) < len(differences) or sign_flip_test(sums) < ALPHA:
        return False
    explained = float((sums**2 / sizes).sum())
    between = (explained - sums.sum() ** 2 / sizes.sum()) / (len(sums) - 1)
    within = (np.square(differences).sum() - explained) / (len(differences) - len(sums))
    return bool(
        fdtrc(len(sums) - 1, len(differences) - len(sums), between / max(within, 1e-12)) < _GROUPS_DIFFER
    )


def for_audit(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """A note is said beside its verdict alone, so that the audit of a sound study stays quiet."""
    return tuple(finding for finding in findings if finding.severity != "note")


def beside(comparisons: Sequence[Comparison], findings: Sequence[Finding]) -> tuple[Comparison, ...]:
    """Each comparison with the findings that concern it, after its own caveats."""
    concerned = [(finding, set(finding.cells)) for finding in dict.fromkeys(findings) if finding.cells]

    def caveats_of(c: Comparison) -> tuple[Finding, ...]:
        others = (finding for finding, cells in concerned if c.key in cells or c.baseline in cells)
        return tuple(dict.fromkeys([*c.caveats, *others]))

    return tuple(replace(c, caveats=caveats_of(c)) for c in comparisons)
