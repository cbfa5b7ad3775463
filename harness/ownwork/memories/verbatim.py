"""Memories that keep every record as it is, and differ in which they recall."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rank_bm25 import BM25Plus

from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.tasks import Query
from memtoll.harness.ownwork.memories.base import BuiltIn, Needs
from memtoll.harness.ownwork.settings import MemoryArm
from memtoll.proxy.common.words import terms

_CANDIDATES_PER_PLACE = 3
_PIECE_CHARACTERS = 2000  # embedding models take little at once, so a long record is embedded in pieces
_VECTORS = "vectors.npz"


@dataclass
class Full(BuiltIn):
    def build(self, history: Sequence[Record]) -> Sequence[str]:
        return [str(record) for record in history]

    def learn(self, record: Record) -> Sequence[str]:
        return [*self.context.stored, str(record)]


def best(scores: Sequence[float], top_k: int, recency: float) -> list[int]:
    """The positions of the `top_k` best records. The scores are in the history's order; ties go to the newer.

    Recency only reorders the most relevant few, so an unrelated record is never recalled for its date.
    Among them, `recency` is the weight of being newer and the rest is the weight of being relevant.
    """
    related = [position for position, score in enumerate(scores) if score > 0]
    related.sort(key=lambda position: (scores[position], position), reverse=True)
    candidates = sorted(related[: top_k * _CANDIDATES_PER_PLACE])
    merit = {
        position: (1 - recency) * scores[position] / scores[related[0]] + recency * rank / len(candidates)
        for rank, position in enumerate(candidates, 1)
    }
    if related and top_k > 1:
        merit[related[0]] = math.inf  # a notice of change says little without the record that it changes
    return sorted(merit, key=lambda position: (merit[position], position), reverse=True)[:top_k]


@functools.lru_cache(maxsize=16)  # one for each owner whose tasks are under way
def _index(passages: tuple[str, ...]) -> BM25Plus:
    # With no delta this is BM25 with an IDF that stays positive. Okapi's is zero or less in a short history.
    return BM25Plus([terms(passage) for passage in passages], delta=0)


@dataclass
class Bm25(Full):
    top_k: int = 3
    recency: float = 0.0

    def recall(self, query: Query) -> Sequence[str]:
        stored = self.context.stored
        scores = _index(stored).get_scores(list(dict.fromkeys(terms(query.text))))
        return [stored[position] for position in best(scores, self.top_k, self.recency)]


@dataclass
class Embedding(Full):
    top_k: int = 3
    recency: float = 0.0

    @classmethod
    def needs(cls, arm: MemoryArm) -> Needs:
        return Needs(embeddings=True)

    def build(self, history: Sequence[Record]) -> Sequence[str]:
        self._add(history)
        return super().build(history)

    def learn(self, record: Record) -> Sequence[str]:
        self._add([record])
        return super().learn(record)

    def _add(self, records: Sequence[Record]) -> None:
        """Save the vectors of records that follow those stored."""
        pieces = [
            (position, record.text[start : start + _PIECE_CHARACTERS])
            for position, record in enumerate(records, len(self.context.stored))
            for start in range(0, len(record.text), _PIECE_CHARACTERS)
        ]
        vectors = np.array(self.context.embed([text for _, text in pieces]), dtype=np.float32)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        file, positions = self.context.folder / _VECTORS, [position for position, _ in pieces]
        if self.context.stored:
            with np.load(file) as saved:
                vectors, positions = np.vstack([saved["vectors"], vectors]), [*saved["positions"], *positions]
        np.savez(file, vectors=vectors, positions=positions)

    def recall(self, query: Query) -> Sequence[str]:
        stored = self.context.stored
        (wanted,) = self.context.embed([query.text[:_PIECE_CHARACTERS]])
        scores = np.zeros(len(stored))
        with np.load(self.context.folder / _VECTORS) as saved:
            # Rounded, so that another machine's arithmetic does not reorder near ties and break a replay.
            np.maximum.at(scores, saved["positions"], (saved["vectors"] @ np.array(wanted)).round(6))
        return [stored[position] for position in best(scores.tolist(), self.top_k, self.recency)]
