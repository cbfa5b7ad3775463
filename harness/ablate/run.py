"""Carrying out a plan: asking each task's requests, scoring the answers, and then testing entries."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from memtoll.analyzer.report.saved import EntryEffect
from memtoll.harness.ablate.asking import BASELINE, MEMORY, PLACEBO, Ask, in_words, reply_of
from memtoll.harness.ablate.attribution import Attribution, attribute
from memtoll.harness.ablate.plan import AblationPlan
from memtoll.harness.ablate.scoring import Pair, PairScorer, Scores, ask_pairs, asks_due
from memtoll.harness.ablate.sender import Sender
from memtoll.harness.ablate.source import Injection, Source
from memtoll.proxy.common.words import normalise
from memtoll.proxy.store.ablations import mark_sources


@dataclass(frozen=True)
class Results:
    pairs: Mapping[str, Mapping[str, Scores]]
    """For each ablated arm and task: memory's value, and that arm's. A value is a score; or with no scorer,
    1 if the answer differs from the recorded one. A task that a stop cut off is absent."""
    attribution: Attribution | None


IsDecided = Callable[[Sender, Results], bool]


def still_to_ask(plan: AblationPlan, offline: Sender, is_decided: IsDecided) -> AblationPlan:
    """The plan without the blocks after a stop that the stored answers have already reached."""
    for tasks in plan.stopping.tasks[:-1] if plan.stopping else ():
        asks = plan.asks[:tasks]
        if asks_due(offline, plan.scorer, [Pair(arms[MEMORY], arms[BASELINE]) for arms in asks]):
            break
        if is_decided(offline, Results(_compare(plan.scorer, offline, asks), None)):
            return replace(plan, asks=asks)
    return plan


def run_plan(plan: AblationPlan, sender: Sender, is_decided: IsDecided) -> Results:
    """`is_decided` is asked after each block but the last, if the plan may stop early."""
    mark_sources(sender.config.store, plan.source.runs)
    for tasks in plan.stopping.tasks if plan.stopping else [len(plan.asks)]:
        pairs = _compare(plan.scorer, sender, plan.asks[:tasks])
        if tasks < len(plan.asks) and (not sender.is_finished or is_decided(sender, Results(pairs, None))):
            break
    if not (plan.entries and plan.scorer and pairs) or sender.stopped:
        return Results(pairs, None)
    return Results(pairs, attribute(sender, plan.scorer, plan.tasks[:tasks], pairs[BASELINE]))


def _compare(
    scorer: PairScorer | None, sender: Sender, asks: Sequence[Mapping[str, Ask]]
) -> dict[str, dict[str, Scores]]:
    sender.answers([ask for arms in asks for ask in arms.values()])
    tried = [
        arms for arms in asks if all(sender.known(ask) or ask.key in sender.failures for ask in arms.values())
    ]
    pairs: dict[str, dict[str, Scores]] = {}
    for arm in (BASELINE, PLACEBO):
        if of_arm := {
            arms[arm].recorded.task: Pair(arms[MEMORY], arms[arm]) for arms in tried if arm in arms
        }:
            pairs[arm] = dict(zip(of_arm, _values(scorer, sender, list(of_arm.values())), strict=True))
    return pairs


def _values(scorer: PairScorer | None, sender: Sender, pairs: list[Pair]) -> list[Scores]:
    if scorer:
        return scorer.scores(sender, pairs)
    values = []
    for pair, calls in zip(pairs, ask_pairs(sender, pairs), strict=True):
        recorded = normalise(in_words(pair.whole.recorded.reading.response.reply))
        first, second = (
            None if c is None else float(normalise(in_words(reply_of(c))) != recorded) for c in calls
        )
        values.append((first, second))
    return values


def entry_effects(
    source: Source, tasks: Collection[str], found: Attribution | None
) -> tuple[EntryEffect, ...]:
    """Those that harm come first, then those that help, then the rest by their tokens."""
    injections: dict[str, list[Injection]] = defaultdict(list)
    for task in tasks:
        for injection in source.injections[task]:
            injections[injection.text].append(injection)
    named: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for test in found.named if found else ():
        named[test.text, test.helps].append(test.recorded.task)
    effects = (
        EntryEffect(
            text=text,
            injections=len(each),
            tokens=round(sum(it.tokens for it in each)),
            cost_usd=None if any(it.usd is None for it in each) else sum(it.usd or 0 for it in each),
            helped_tasks=tuple(sorted(named[text, True])),
            harmed_tasks=tuple(sorted(named[text, False])),
        )
        for text, each in injections.items()
    )
    return tuple(
        sorted(effects, key=lambda e: (-len(e.harmed_tasks), -len(e.helped_tasks), -e.tokens, e.text))
    )
