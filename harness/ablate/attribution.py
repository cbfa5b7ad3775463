"""Which entries changed a task's result, by leaving out one at a time.

Invariants:
- The direction of each test is fixed by the comparison, whose answers the test does not use.
- The chance of naming any entry that has no effect is at most `ALPHA`: the level is split evenly over
  every entry of every changed task, and over two looks. Dropping a test early can only lower that chance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from memtoll.analyzer.stats import ALPHA
from memtoll.harness.ablate.asking import ENTRY_TESTS, Ask
from memtoll.harness.ablate.entries import leaving_out
from memtoll.harness.ablate.scoring import Pair, PairScorer, Scores, asks_due
from memtoll.harness.ablate.sender import Sender
from memtoll.harness.ablate.source import Recorded
from memtoll.proxy.wire.edit import Uneditable

SCREENING_REPEATS = 2
_LOOKS = 2
_PROMISING = 0.1
"""A test that is not settled at the first look gets as many repeats again, if its p is below this."""


@dataclass(frozen=True)
class EntryTest:
    recorded: Recorded
    text: str
    helps: bool
    """Memory raised this task's score, so the entry is tested for helping. Otherwise, for harming."""

    def pairs(self, repeats: int) -> list[Pair]:
        edits = leaving_out(self.recorded.entries, self.text)
        return [
            Pair(Ask(self.recorded, ENTRY_TESTS, trial=trial), Ask(self.recorded, ENTRY_TESTS, edits, trial))
            for trial in range(1, repeats + 1)
        ]


@dataclass(frozen=True)
class Attribution:
    named: tuple[EntryTest, ...]
    changed_tasks: int
    repeats: int
    """At the first look."""


def repeats_needed(scorer: PairScorer, tests: int) -> int:
    """The fewest with which an entry that always changes the result is named."""
    return next(n for n in count(SCREENING_REPEATS) if scorer.p_value([(1, 0)] * n) <= _level(tests))


def _level(tests: int) -> float:
    return ALPHA / _LOOKS / max(tests, 1)


def attribute(
    sender: Sender, scorer: PairScorer, tasks: Sequence[Recorded], scores: Mapping[str, Scores]
) -> Attribution:
    """`scores` are each task's with its memory and without."""
    changed = _changed(tasks, scores)
    tests = _tests_of(changed)
    level, repeats = _level(len(tests)), repeats_needed(scorer, len(tests))
    tests = _moving(_repeat(sender, scorer, tests, SCREENING_REPEATS))
    named = []
    for look in range(1, _LOOKS + 1):
        found = [
            (t, scorer.p_value(results)) for t, results in _repeat(sender, scorer, tests, look * repeats)
        ]
        named += [test for test, p in found if p <= level]
        tests = [test for test, p in found if level < p < _PROMISING]
    return Attribution(tuple(named), len(changed), repeats)


def likely_pairs(
    offline: Sender,
    scorer: PairScorer,
    tasks: Sequence[Recorded],
    scores: Mapping[str, Scores],
    other_tests: int,
) -> tuple[list[Pair], int]:
    """The pairs that `attribute` will ask, as far as the answers so far show; and the first look's repeats.

    Where a task's screening is still to come, one of its entries is taken to pass it. `other_tests` are
    those of tasks that are not yet compared, which share the level.
    """
    tests = _tests_of(_changed(tasks, scores))
    level, repeats = _level(len(tests) + other_tests), repeats_needed(scorer, len(tests) + other_tests)
    planned = [(test, SCREENING_REPEATS) for test in tests]
    moving = _moving(_repeat(offline, scorer, tests, SCREENING_REPEATS))
    explained = {test.recorded.task for test in moving}
    for test in tests:
        if test.recorded.task not in explained and asks_due(offline, scorer, test.pairs(SCREENING_REPEATS)):
            explained.add(test.recorded.task)
            planned.append((test, repeats))
    for test, results in _repeat(offline, scorer, moving, repeats):
        is_promising = level < scorer.p_value(results) < _PROMISING
        goes_on = is_promising and not asks_due(offline, scorer, test.pairs(repeats))
        planned.append((test, _LOOKS * repeats if goes_on else repeats))
    most = {(test.recorded.task, test.text): (test, times) for test, times in planned}
    return [pair for test, times in most.values() for pair in test.pairs(times)], repeats


def _changed(tasks: Sequence[Recorded], scores: Mapping[str, Scores]) -> list[tuple[Recorded, bool]]:
    """Each task whose result memory changed, and whether it helped."""
    return [
        (recorded, both[0] > both[1])
        for recorded in tasks
        for both in _scored([scores[recorded.task]])
        if both[0] != both[1]
    ]


def _tests_of(changed: Sequence[tuple[Recorded, bool]]) -> list[EntryTest]:
    return [
        EntryTest(recorded, text, helps)
        for recorded, helps in changed
        for text in dict.fromkeys(entry.text for entry in recorded.entries)
        if _can_leave_out(recorded, text)
    ]


def _moving(screened: Sequence[tuple[EntryTest, list[tuple[float, float]]]]) -> list[EntryTest]:
    return [test for test, results in screened if any(first > second for first, second in results)]


def _can_leave_out(recorded: Recorded, text: str) -> bool:
    try:
        recorded.body(leaving_out(recorded.entries, text))
    except Uneditable:
        return False
    return True


def _scored(scores: Sequence[Scores]) -> list[tuple[float, float]]:
    return [(first, second) for first, second in scores if first is not None and second is not None]


def _repeat(
    sender: Sender, scorer: PairScorer, tests: Sequence[EntryTest], repeats: int
) -> list[tuple[EntryTest, list[tuple[float, float]]]]:
    """Each test that has any scores, with those turned so that the first should be the higher."""
    pairs = [test.pairs(repeats) for test in tests]
    # The repeats of one request go together, so that a prompt cache can serve them.
    sender.answers([ask for each in pairs for side in zip(*each, strict=True) for ask in side])
    scores = scorer.scores(sender, [pair for each in pairs for pair in each])
    found = []
    for index, test in enumerate(tests):
        if results := _scored(scores[index * repeats : (index + 1) * repeats]):
            found.append((test, results if test.helps else [(second, first) for first, second in results]))
    return found
