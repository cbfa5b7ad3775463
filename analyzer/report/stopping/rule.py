"""Making a stopping rule, and finding the one that some runs followed."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection
from msgspec.structs import asdict, replace

from memtoll.analyzer.report.options import TASK, ReportOptions
from memtoll.analyzer.report.stopping.model import RuleScoring, StoppingRule, order_key
from memtoll.analyzer.stats.sequential import look_sizes
from memtoll.proxy.common.errors import InputError

FEWEST_UNITS = 20
"""With fewer, hardly any look before the last can give a verdict, and an interval rests on a handful."""

Blocks = tuple[tuple[str, ...], ...]

# A study's plan may have changed, so the rule is the one that its last run followed.
_LAST_RULE = """
    SELECT arg_max(coalesce(labels ->> 'stopping', ''), (started_at, run)) AS rule
    FROM (SELECT run, started_at, labels::JSON AS labels FROM tape_runs)
    SEMI JOIN step_selected_runs USING (run)
    WHERE (labels ->> 'split') = 'test' GROUP BY labels ->> 'study' HAVING rule <> ''
    ORDER BY max(started_at) DESC LIMIT 1
"""


def make_rule(
    unit_of: Mapping[str, str], looks: int, *, seed: int, **settings: Any
) -> tuple[StoppingRule, Blocks]:
    """The rule for these tasks, each with its unit's name; and each block's tasks."""
    order = sorted(set(unit_of.values()), key=lambda unit: order_key(seed, unit))
    sizes = look_sizes(len(order), looks)
    members = [set(order[start:end]) for start, end in pairwise((0, *sizes))]
    blocks = tuple(tuple(task for task, unit in unit_of.items() if unit in units) for units in members)
    ends = tuple(order_key(seed, order[size - 1]) for size in sizes)
    tasks = tuple(accumulate(map(len, blocks)))
    return StoppingRule(seed=seed, ends=ends, units=sizes, tasks=tasks, **settings), blocks


def with_recorded_rule(db: DuckDBPyConnection, options: ReportOptions) -> ReportOptions:
    """The options with the runs' own rule, and with that rule's settings wherever none was given."""
    if options.stopping is not None or not (found := db.execute(_LAST_RULE).fetchall()):
        return options
    rule = msgspec.json.decode(found[0][0], type=StoppingRule)
    if options.cluster and options.cluster != (rule.cluster or TASK):
        raise InputError(
            f"These runs could stop early, with the {rule.cluster or TASK} as the unit, so no interval "
            f"is valid with {options.cluster!r} as the unit. For that, run the study without [stopping].",
            settings=("cluster",),
        )
    if options.baseline and options.baseline != rule.baseline:
        raise InputError(
            f"These runs could stop early, by their scores against {rule.baseline!r}, so no interval is "
            f"valid against {options.baseline!r}. For that, run the study without [stopping].",
            settings=("baseline",),
        )
    unset = asdict(RuleScoring())
    settings: dict[str, Any] = {
        name: value for name, value in asdict(rule.scoring).items() if getattr(options, name) == unset[name]
    }
    has_baseline = db.execute("SELECT 1 FROM cells WHERE arm = ? LIMIT 1", [rule.baseline]).fetchall()
    baseline = options.baseline or (rule.baseline if has_baseline else None)
    return replace(
        options, stopping=rule, cluster=options.cluster or rule.cluster, baseline=baseline, **settings
    )
