"""Checks that the arms, factors and groups which a plan names exist, so that no claim fails for a typo."""

import itertools
from collections.abc import Collection, Mapping, Sequence

from memtoll.analyzer.report.options import OWNER, TASK
from memtoll.harness.study.plan.schema import (
    Claim,
    GainShrinks,
    HarmUnder,
    HurtsAndHelps,
    Learns,
    Plan,
    SomeArmBelow,
    TomlValue,
    as_text,
    as_texts,
)
from memtoll.proxy.common.cell import value_order
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.settings import did_you_mean


def groups_of(claim: Claim) -> list[tuple[str, str]]:
    """The attributes and values that a claim is about."""
    if isinstance(claim, HurtsAndHelps):
        return [(claim.by, as_text(claim.hurts)), (claim.by, as_text(claim.helps))]
    if isinstance(claim, HarmUnder) and claim.group is not None:
        return [(claim.by, as_text(claim.group))]
    return []


def strata_named(plan: Plan) -> tuple[str, ...]:
    claimed = (attribute for claim in plan.claims for attribute, _ in groups_of(claim))
    return tuple(dict.fromkeys(itertools.chain(plan.analysis.by, claimed)))


def attributes_named(plan: Plan) -> set[str]:
    return {*strata_named(plan), *([plan.analysis.cluster] if plan.analysis.cluster else [])}


def ends_of(claim: GainShrinks, plan: Plan) -> tuple[str, str]:
    values = sorted(map(as_text, plan.factors[claim.factor]), key=value_order)
    return (
        values[0] if claim.from_value is None else as_text(claim.from_value),
        values[-1] if claim.to_value is None else as_text(claim.to_value),
    )


def levels_at(plan: Plan, at: Mapping[str, TomlValue]) -> list[dict[str, str]]:
    return [level for level in plan.levels() if as_texts(at).items() <= level.items()]


def levels_of(claim: Claim, plan: Plan) -> list[dict[str, str]]:
    """The factors' values in the cells that a claim is about."""
    levels = levels_at(plan, claim.at)
    if isinstance(claim, GainShrinks):
        return [level for level in levels if level[claim.factor] in ends_of(claim, plan)]
    return levels


def check_references(
    plan: Plan, arms: Sequence[str], tasks: Mapping[str, Mapping[str, str]], *, complete: bool
) -> None:
    """`complete`: no result file can bring more attributes than `tasks` has."""
    _require("baseline", "arm", plan.baseline, arms)
    others = [arm for arm in arms if arm != plan.baseline]
    if not others:
        raise InputError("a study needs an arm to compare with the baseline. Add one under [arms].")
    if not tasks:
        raise InputError("the study has no tasks. Give it some.")
    if plan.analysis.score_range[0] >= plan.analysis.score_range[1]:
        raise InputError("analysis.score_range must be [least, greatest].")
    if primary := plan.analysis.primary:
        _require("analysis.primary", "arm besides the baseline called", primary.arm, others)
        check_level("analysis.primary", plan, primary.at)
        if len(levels_at(plan, primary.at)) > 1:
            raise InputError("analysis.primary must be one cell. Give a value for every factor in `at`.")
    attributes = {name for values in tasks.values() for name in values}
    if complete:
        for attribute in sorted(attributes_named(plan) - {TASK, OWNER}):
            _require("the analysis or a claim", "task attribute", attribute, sorted(attributes))
    for number, claim in enumerate(plan.claims, 1):
        place = f"claims #{number}"
        for arm in claim.arms if isinstance(claim, SomeArmBelow) else [claim.arm]:
            _require(place, "arm besides the baseline called", arm, others)
        check_level(place, plan, claim.at)
        for attribute, value in groups_of(claim):
            if attribute in attributes:
                known = {values[attribute] for values in tasks.values() if attribute in values}
                _require(place, f"task whose {attribute} is", value, sorted(known))
        if isinstance(claim, Learns) and not plan.orders:
            raise InputError(f"{place} is about learning, which takes several orders. Add `orders = 5`.")
        if isinstance(claim, GainShrinks):
            _require(place, "factor", claim.factor, plan.factors)
            ends = ends_of(claim, plan)
            for end in ends:
                check_level(place, plan, {claim.factor: end})
            if ends[0] == ends[1] or claim.factor in claim.at:
                raise InputError(
                    f"{place} needs two values of {claim.factor!r}: give `from` and `to`, and not `at`."
                )


def check_level(place: str, plan: Plan, at: Mapping[str, TomlValue]) -> None:
    for factor, value in as_texts(at).items():
        _require(place, "factor", factor, plan.factors)
        _require(place, f"value of {factor}", value, [as_text(known) for known in plan.factors[factor]])


def _require(place: str, what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        choices = (
            f" The study has {', '.join(itertools.islice(known, 20))}." if known else " The study has none."
        )
        raise InputError(f"at {place}, there is no {what} {name!r}.{did_you_mean(name, known)}{choices}")
