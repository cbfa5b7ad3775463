"""What an ablation will ask, in which order, and what that should cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from memtoll.analyzer.report.stopping.model import StoppingRule
from memtoll.analyzer.stats.power import fewest_units
from memtoll.harness.ablate.asking import BASELINE, ENTRY_TESTS, MEMORY, PLACEBO, Ask
from memtoll.harness.ablate.attribution import SCREENING_REPEATS, likely_pairs
from memtoll.harness.ablate.placebo import Placebos
from memtoll.harness.ablate.safety import Skip
from memtoll.harness.ablate.scoring import ByExpected, ByJudge, Pair, PairScorer, asks_due, expected_for
from memtoll.harness.ablate.sender import Sender
from memtoll.harness.ablate.source import Recorded, Source
from memtoll.harness.study.run.schedule import shuffled
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import counted

DEFAULT_MATCH = "contains"
"""A model that was not asked for a bare answer gives a sentence."""

_SKIPS: dict[Skip, str] = {
    "no_memory": "no memory was found in the prompt",
    "provider_state": "the call would change or read what the provider keeps",
    "provider_tools": "the provider would run its own tools",
    "uneditable": "the memory cannot be taken out of the request",
    "tool_turn": "the reply calls a tool and is not yet an answer",
    "no_expected": "there is no expected answer",
}


@dataclass(frozen=True)
class AblationPlan:
    source: Source
    asks: Sequence[Mapping[str, Ask]]
    """For each task, its request in each arm. The order is seeded, so any first part is a random sample."""
    scorer: PairScorer | None
    entries: bool
    skipped: Mapping[Skip, int]
    stopping: StoppingRule | None = None

    @property
    def tasks(self) -> list[Recorded]:
        return [arms[MEMORY].recorded for arms in self.asks]

    @property
    def has_enough_owners(self) -> bool:
        """Whether owners, and not tasks, can be the units of a test."""
        return len({recorded.owner for recorded in self.tasks if recorded.owner}) >= fewest_units()

    @property
    def requests(self) -> list[Ask]:
        return [ask for arms in self.asks for ask in arms.values()]


class CostEstimate(Struct, frozen=True, kw_only=True):
    """What is left to pay for. Dollars are None if a model has no known price."""

    tasks: int
    skipped: dict[Skip, int]
    calls: int
    usd: float | None
    entry_calls: int
    entry_usd: float | None
    """For the tests of entries, if memory changes every task not yet compared, and one entry is the cause."""
    destinations: tuple[str, ...]


def describe_skips(skipped: Mapping[Skip, int]) -> str:
    reasons = "; ".join(f"{counted(n, 'task')} where {_SKIPS[skip]}" for skip, n in skipped.items())
    return f"Skipped: {reasons}." if reasons else ""


def make_plan(
    source: Source,
    *,
    expected: Mapping[str, Any] | None = None,
    match: str = DEFAULT_MATCH,
    judge: str | None = None,
    entries: bool = False,
    placebo: bool = False,
    sample: int | None = None,
    seed: int = 0,
) -> AblationPlan:
    skipped, tasks = Counter(source.skipped.values()), source.tasks
    if not tasks:
        advice = " Mark it with rules: see `memtoll tags suggest`." if "no_memory" in skipped else ""
        raise InputError(f"No task of {source.name!r} can be asked again. {describe_skips(skipped)}{advice}")
    scorer: PairScorer | None = ByJudge(judge) if judge else None
    if expected is not None:
        found = expected_for(tasks, expected, match)
        if not found:
            raise InputError(
                f"No task has an expected answer. Give a file with ids such as {next(iter(tasks))!r}, or "
                "with each question as it was asked.",
                settings=("expected",),
            )
        skipped.update("no_expected" for task in tasks if task not in found)
        scorer, tasks = ByExpected(found, match), {task: tasks[task] for task in found}
    chosen = [tasks[task] for task in shuffled(tasks, seed)[:sample]]
    asks = [{MEMORY: Ask(r, MEMORY), BASELINE: Ask(r, BASELINE, r.parts.removal())} for r in chosen]
    if placebo:
        placebos = Placebos(source.tasks.values())
        for recorded, arms in zip(chosen, asks, strict=True):
            if edits := placebos.edits(recorded):
                arms[PLACEBO] = Ask(recorded, PLACEBO, edits)
        if not any(PLACEBO in arms for arms in asks):
            raise InputError(
                "A placebo needs other owners' entries, and this run has none. Record several owners.",
                settings=("placebo",),
            )
    return AblationPlan(source, asks, scorer, entries, dict(skipped))


def estimate(plan: AblationPlan, sender: Sender) -> CostEstimate:
    def usd(asks: Sequence[Ask]) -> float | None:
        costs = []
        for ask in asks:
            price = plan.source.prices.find(ask.model, upstream=str(sender.target(ask).url))
            if price is None:
                return None
            costs.append(price.cost(ask.likely_usage()))
        return sum(costs)

    pairs = [Pair(arms[MEMORY], ask) for arms in plan.asks for arm, ask in arms.items() if arm != MEMORY]
    asks = asks_due(sender, plan.scorer, pairs)
    tests = _entry_asks(plan, plan.scorer, sender.offline()) if plan.entries and plan.scorer else []
    return CostEstimate(
        tasks=len(plan.asks),
        skipped=dict(plan.skipped),
        calls=len(asks),
        usd=usd(asks),
        entry_calls=len(tests),
        entry_usd=usd(tests),
        destinations=tuple(sender.destinations([*plan.requests, *asks])),
    )


def _entry_asks(plan: AblationPlan, scorer: PairScorer, offline: Sender) -> list[Ask]:
    """A task that is not yet compared is taken to change, with one of its entries as the cause."""
    compared: dict[str, Pair] = {}
    to_come: list[Recorded] = []
    for recorded, arms in zip(plan.tasks, plan.asks, strict=True):
        if asks_due(offline, scorer, [pair := Pair(arms[MEMORY], arms[BASELINE])]):
            to_come.append(recorded)
        else:
            compared[recorded.task] = pair
    scores = dict(zip(compared, scorer.scores(offline, list(compared.values())), strict=True))
    tasks = [pair.whole.recorded for pair in compared.values()]
    pairs, repeats = likely_pairs(offline, scorer, tasks, scores, sum(len(it.entries) for it in to_come))
    asks = asks_due(offline, scorer, pairs)
    for recorded in to_come:
        left_out = SCREENING_REPEATS * (len(recorded.entries) - 1) + repeats
        ask = Ask(recorded, ENTRY_TESTS, trial=0)  # no trial has this number, so it is never answered
        asks += [ask] * repeats + asks_due(offline, scorer, [Pair(ask, ask)]) * left_out
    return asks
