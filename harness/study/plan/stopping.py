"""A plan's `[stopping]`: whether it can be valid, its blocks, and the rule that reports go by."""

from collections.abc import Mapping
from typing import Any

from memtoll.analyzer.document.numbers import counted
from memtoll.analyzer.report.options import OWNER, TASK
from memtoll.analyzer.report.stopping.model import RuleScoring, StoppingRule
from memtoll.analyzer.report.stopping.rule import FEWEST_UNITS, Blocks, make_rule
from memtoll.harness.study.plan.kind import Kind, RunningKind
from memtoll.harness.study.plan.schema import Claim, Gain, Plan, SomeArmBelow
from memtoll.harness.study.plan.validate import levels_at, levels_of
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.common.errors import InputError

NO_SHARDS = "Shards cannot see each other's scores, so none of them could tell when to stop."


def _refusal(reason: str, way_out: str = "Remove [stopping].") -> InputError:
    return InputError(f"The study cannot stop early: {reason}. {way_out}")


def plan_stopping(kind: Kind[Any]) -> tuple[StoppingRule | None, Blocks]:
    """The rule for the test tasks, and each block's tasks. Raises if stopping could not be valid."""
    plan: Plan = kind.plan
    if not plan.stopping:
        return None, ()
    if not isinstance(kind, RunningKind):
        raise _refusal("its results exist already")
    if plan.orders or plan.builds:
        raise _refusal(
            f"its interval counts {'orders' if plan.orders else 'builds'}, and each needs every task"
        )
    _check_arms(kind)
    cluster, unit_of = _units(kind)
    if (units := len(set(unit_of.values()))) < FEWEST_UNITS:
        raise _too_few(units, cluster)
    analysis, compared = plan.analysis, [cell for cell in kind.cells() if cell.arm != plan.baseline]
    first = analysis.primary
    primary = CellKey(first.arm, levels_at(plan, first.at)[0]) if first else None
    needed = [cell for claim in plan.claims for cell in _needed_in_full(claim, plan, compared, primary)]
    settings: dict[str, Any] = {name: getattr(analysis, name) for name in RuleScoring.__struct_fields__}
    settings["primary"] = primary
    return make_rule(
        unit_of,
        plan.stopping.looks,
        baseline=plan.baseline,
        seed=plan.seed,
        trials=plan.trials,
        cluster=cluster,
        comparisons=sum(cell != primary for cell in compared),
        in_full=tuple(cell for cell in compared if cell in needed),
        scoring=RuleScoring(**settings),
    )


def _check_arms(kind: RunningKind[Any]) -> None:
    for arm in kind.arms():
        if kind.setup(arm).carries_over:
            raise _refusal(f"memory carries over in {arm!r}, so a block depends on those before it")
        if not kind.setup(arm).selects_tasks:
            raise _refusal(
                f"the arm {arm!r} cannot be told which tasks to run",
                "Put {tasks}, {tasks_file} or {task} in its command, or remove [stopping].",
            )


def _units(kind: RunningKind[Any]) -> tuple[str | None, Mapping[str, str]]:
    """The rule's `cluster`, and each task's unit."""
    tasks, cluster = kind.tasks("test"), kind.plan.analysis.cluster
    owners = {task: kind.owner_of(task) for task in tasks}
    if cluster in (None, OWNER) and len(set(filter(None, owners.values()))) > (0 if cluster else 1):
        return OWNER, {task: owner or task for task, owner in owners.items()}
    if cluster in (None, TASK):
        return cluster, {task: task for task in tasks}
    if lacking := [task for task, attributes in tasks.items() if not attributes.get(cluster)]:
        raise _refusal(
            f"its blocks must be whole clusters, and the task {lacking[0]!r} has no {cluster!r}",
            "Give every task that attribute, or remove [stopping].",
        )
    return cluster, {task: attributes[cluster] for task, attributes in tasks.items()}


def _too_few(units: int, cluster: str | None) -> InputError:
    too_few = f"too few to look at in blocks, which takes {FEWEST_UNITS}"
    if cluster in (None, TASK):
        return _refusal(f"it has {counted(units, 'task')}, {too_few}")
    noun = OWNER if cluster == OWNER else "cluster"
    return _refusal(
        f"the tasks of one {noun} are not independent, and it has {counted(units, noun)}, {too_few}",
        f'Remove [stopping]; or, for a verdict on these {noun}s only, set cluster = "task" in [analysis].',
    )


def _needed_in_full(
    claim: Claim, plan: Plan, compared: list[CellKey], primary: CellKey | None
) -> list[CellKey]:
    """A stop shows a gain's sign. A claim about anything else needs all the tasks of its cells."""
    levels = levels_of(claim, plan)
    arms = claim.arms if isinstance(claim, SomeArmBelow) else (claim.arm,)
    cells = [cell for cell in compared if cell.factors in levels and (not arms or cell.arm in arms)]
    if isinstance(claim, SomeArmBelow):  # its cells must share one level, and the primary one has its own
        return cells if primary in cells and len(cells) > 1 else []
    return [] if isinstance(claim, Gain) and claim.at_least == 0 else cells
