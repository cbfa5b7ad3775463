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
from memtoll.harness.ablate.scoring import Pair, Scorer, Scores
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


def repeats_needed(scorer: Scorer, tests: int) -> int:
    """The fewest with which an entry that always changes the result is named."""
    return next(n for n in count(SCREENING_REPEATS) if scorer.p_value([(1, 0)] * n) <= _level(tests))


def _level(tests: int) -> float:
    return ALPHA / _LOOKS / max(tests, 1)


def attribute(
    sender: Sender, scorer: Scorer, tasks: Sequence[Recorded], scores: Mapping[str, Scores]
) -> Attribution:
    """`scores` are each task's with its memory and without."""
    changed = [
        (recorded, both[0] > both[1])
        for recorded in tasks
        for both in _scored([scores[recorded.task]])
        if both[0] != both[1]
    ]
    tests = [
        EntryTest(recorded, text, helps)
        for recorded, helps in changed
        for text in dict.fromkeys(entry.text for entry in recorded.entries)
        if _can_leave_out(recorded, text)
    ]
    level, repeats = _level(len(tests)), repeats_needed(scorer, len(tests))
    screened = _repeat(sender, scorer, tests, SCREENING_REPEATS)
    tests = [test for test, results in screened if any(first > second for first, second in results)]
    named = []
    for look in range(1, _LOOKS + 1):
        found = [
            (t, scorer.p_value(results)) for t, results in _repeat(sender, scorer, tests, look * repeats)
        ]
        named += [test for test, p in found if p <= level]
        tests = [test for test, p in found if level < p < _PROMISING]
    return Attribution(tuple(named), len(changed), repeats)


def _can_leave_out(recorded: Recorded, text: str) -> bool:
    try:
        recorded.body(leaving_out(recorded.entries, text))
    except Uneditable:
        return False
    return True


def _scored(scores: Sequence[Scores]) -> list[tuple[float, float]]:
    return [(first, second) for first, second in scores if first is not None and second is not None]


def _repeat(
    sender: Sender, scorer: Scorer, tests: Sequence[EntryTest], repeats: int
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
