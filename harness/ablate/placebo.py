"""A placebo: other owners' entries of about the same length, in the place of a prompt's own."""

import bisect
import random
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from memtoll.harness.ablate.entries import Entry
from memtoll.harness.ablate.source import Recorded
from memtoll.proxy.wire.edit import Edits, Replacement

_NEAREST = 3
"""A swap is drawn from so many entries on each side of the length, so that prompts do not all get one."""
_LENGTH_SLACK = 0.2


class Placebos:
    def __init__(self, tasks: Iterable[Recorded]) -> None:
        self._owners: dict[str, set[str | None]] = defaultdict(set)
        distinct = {}
        for recorded in tasks:
            for entry in recorded.entries:
                self._owners[entry.text].add(recorded.owner)
                distinct[entry.text, entry.is_data] = entry
        self._by_length = sorted(distinct.values(), key=lambda entry: (len(entry.written), entry.written))

    def edits(self, recorded: Recorded) -> Edits | None:
        """None if there is nothing to swap in. With no owner, any entry that the prompt lacks will do."""
        own = {entry.text for entry in recorded.entries}
        used: set[str] = set()
        draw = random.Random(recorded.task)
        texts: dict[int, list[Replacement]] = defaultdict(list)
        for entry in recorded.entries:
            near = self._near(entry, recorded.owner, own | used) or self._near(entry, recorded.owner, own)
            if not near:
                return None
            other = draw.choice(near)
            used.add(other.text)
            texts[entry.place].append(Replacement(*entry.span, other.written))
        return Edits(texts=dict(texts)) or None

    def _near(self, entry: Entry, owner: str | None, excluded: set[str]) -> list[Entry]:
        def fits(other: Entry) -> bool:
            is_foreign = owner is None or self._owners[other.text].isdisjoint({owner, None})
            return is_foreign and other.is_data == entry.is_data and other.text not in excluded

        def gap(other: Entry) -> int:
            return abs(len(other.written) - length)

        pool, length = self._by_length, len(entry.written)
        middle = bisect.bisect_left(pool, length, key=lambda other: len(other.written))
        sides = (range(middle, len(pool)), range(middle - 1, -1, -1))
        near = [it for side in sides for it in islice(filter(fits, map(pool.__getitem__, side)), _NEAREST)]
        return [other for other in near if gap(other) <= _LENGTH_SLACK * length] or sorted(near, key=gap)[:1]
