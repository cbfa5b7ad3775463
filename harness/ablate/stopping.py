"""An ablation that stops early: its tasks in blocks, under the rule that a study would have."""

from dataclasses import replace

from memtoll.analyzer.report.options import OWNER
from memtoll.analyzer.report.stopping.rule import FEWEST_UNITS, make_rule
from memtoll.harness.ablate.asking import BASELINE, MEMORY, PLACEBO
from memtoll.harness.ablate.plan import AblationPlan
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import counted


def _refusal(reason: str) -> InputError:
    return InputError(f"The ablation cannot stop early: {reason}.", settings=("looks",))


def in_blocks(plan: AblationPlan, looks: int, seed: int) -> AblationPlan:
    """The plan with a stopping rule, and its tasks in that rule's order."""
    if plan.scorer is None:
        raise _refusal("nothing is scored, so there is no verdict to stop at")
    if any(PLACEBO in arms for arms in plan.asks):
        raise _refusal("the test against a placebo needs every task")
    by_owner = plan.has_enough_owners
    unit_of = {it.task: it.owner if by_owner and it.owner else it.task for it in plan.tasks}
    if (units := len(set(unit_of.values()))) < FEWEST_UNITS:
        have = counted(units, OWNER if by_owner else "task")
        raise _refusal(f"it has {have}, too few to look at in blocks, which takes {FEWEST_UNITS}")
    rule, blocks = make_rule(
        unit_of, looks, seed=seed, baseline=BASELINE, cluster=OWNER if by_owner else None
    )
    asks = {arms[MEMORY].recorded.task: arms for arms in plan.asks}
    return replace(plan, asks=[asks[task] for block in blocks for task in block], stopping=rule)
