"""Drawing the tasks whose answers the user is to mark. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import xxhash

from memtoll.analyzer.db.answers import Answer, digest_of, paired_answers
from memtoll.analyzer.stats.correction import allocate
from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.store.records import Sample

MARKS_RUN = "judge-marks"


def _shuffled(seed: int, use: str, text: str) -> int:
    """A sort key for a seeded order that does not depend on what else is sorted."""
    return xxhash.xxh3_64_intdigest(f"{seed} {use} {text}".encode())


def draw_sample(
    answers: Iterable[Answer],
    baseline: CellKey,
    cell: CellKey,
    *,
    size: int,
    seed: int,
    judge: str | None,
    verdicts: Mapping[str, bool],
) -> Sample | None:
    """Stratified by the judge's `verdicts`, or with no judge by the stored scores. None if no task has both.

    All comparisons rank the tasks alike, so they share many of the baseline's answers, and a larger sample
    holds the smaller one.
    """
    pairs = paired_answers(answers, baseline, cell)
    strata: tuple[list[tuple[str, str]], ...] = ([], [], [])
    scores = []
    for task in sorted(pairs, key=lambda task: _shuffled(seed, "draw", task)):
        before, after = (verdicts.get(answer.id) if judge else answer.score for answer in pairs[task])
        if before is not None and after is not None:
            strata[1 + (after > before) - (after < before)].append((pairs[task][0].id, pairs[task][1].id))
            scores.append((before, after))
    if not scores:
        return None
    sizes = tuple(map(len, strata))
    return Sample(
        run=MARKS_RUN,
        baseline=baseline,
        cell=cell,
        judge=judge,
        seed=seed,
        digest=digest_of(pairs),
        judged_gain=fmean(after - before for before, after in scores),
        graded=any(score not in (0, 1) for pair in scores for score in pair),
        sizes=sizes,
        drawn=tuple(
            tuple(stratum[:count]) for stratum, count in zip(strata, allocate(sizes, size), strict=True)
        ),
    )


def answers_to_mark(answers: Iterable[Answer], samples: Sequence[Sample], seed: int) -> list[Answer]:
    """Each once. A question's answers stand together, and no order shows an arm or a stratum."""
    drawn = {id_ for sample in samples for stratum in sample.drawn for pair in stratum for id_ in pair}
    return sorted(
        {answer.id: answer for answer in answers if answer.id in drawn}.values(),
        key=lambda it: (
            _shuffled(seed, "question", it.question + it.expected),
            _shuffled(seed, "answer", it.id),
        ),
    )
