"""Claims and their evidence, in words."""

from memtoll.analyzer.document import numbers
from memtoll.harness.study.plan.schema import (
    Claim,
    CostWithin,
    Gain,
    GainShrinks,
    HarmUnder,
    HurtsAndHelps,
    Learns,
    Plan,
    SomeArmBelow,
    as_text,
    as_texts,
)
from memtoll.harness.study.plan.validate import ends_of
from memtoll.harness.study.verdict.model import Evidence


def statement(claim: Claim, plan: Plan, *, in_part: bool = False) -> str:
    """`in_part`: a task can lose part of its score."""
    places = [f"{name}={value}" for name, value in as_texts(claim.at).items()]
    along = claim.factor if isinstance(claim, GainShrinks) else None
    each = "some" if isinstance(claim, SomeArmBelow) else "every"
    free = (name for name, values in plan.factors.items() if len(values) > 1 and name not in claim.at)
    places += [f"{each} {name}" for name in free if name != along]
    return _assertion(claim, plan, in_part) + (f" at {' and '.join(places)}" if places else "")


def _assertion(claim: Claim, plan: Plan, in_part: bool) -> str:
    match claim:
        case Gain():
            amount = f"at least {_points(claim.at_least)} " if claim.at_least else ""
            return f"{claim.arm} scores {amount}higher than the baseline"
        case GainShrinks():
            start, end = ends_of(claim, plan)
            return f"the gain of {claim.arm} shrinks from {claim.factor}={start} to {claim.factor}={end}"
        case SomeArmBelow():
            who = f"one of {', '.join(claim.arms)}" if claim.arms else "some arm"
            return f"{who} scores lower than the baseline"
        case HurtsAndHelps():
            return (
                f"{claim.arm} hurts where {claim.by} is {as_text(claim.hurts)} "
                f"and helps where it is {as_text(claim.helps)}"
            )
        case HarmUnder():
            among = "" if claim.group is None else f" whose {claim.by} is {as_text(claim.group)}"
            if in_part:
                where = among and f" on the tasks{among}"
                return f"the mean loss with {claim.arm} is under {_points(claim.rate)}{where}"
            return f"{claim.arm} harms under {100 * claim.rate:g}% of the tasks{among}"
        case Learns():
            return f"{claim.arm} learns: its gain over the baseline rises from early to late in an order"
        case CostWithin():
            cost = "no more than" if claim.ratio == 1 else f"at most {claim.ratio:g} times as much as"
            loss = f"at most {_points(claim.margin)}" if claim.margin else "nothing"
            return f"{claim.arm} costs {cost} the baseline, and loses {loss} in score"


def _points(fraction: float) -> str:
    amount = f"{100 * fraction:g}"
    return f"{amount} {'point' if amount == '1' else 'points'}"


def evidence_line(figure: Evidence) -> str:
    if figure.measure == "harm":
        value = f"harmed {round(figure.estimate * figure.tasks)}, or {numbers.percent(figure.estimate)}"
        if figure.in_part:
            value = f"harm {numbers.percent(figure.estimate)}, counting each task by the score that it lost"
        bounds = numbers.percent_range(figure.interval)
    elif figure.measure == "cost-ratio":
        value = numbers.times_the_cost(figure.estimate)
        bounds = " to ".join(f"{bound:.2f}" for bound in figure.interval or ())
    else:
        name = {"gain": "gain", "change": "change of gain", "rise": "rise of gain"}[figure.measure]
        value, bounds = (
            f"{name} {numbers.points(figure.estimate)} points",
            numbers.points_range(figure.interval),
        )
    where = ", ".join(
        [figure.cell.label, *filter(None, [figure.group]), numbers.counted(figure.tasks, "task")]
    )
    interval = f" (95% interval {bounds})" if figure.interval else ""
    p = "" if figure.p is None else f", {numbers.p_clause(figure.p)}"
    return f"{where}: {value}{interval}{p}"
