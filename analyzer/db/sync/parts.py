"""Reading a segment, or a part of one, into rows. It needs no connection, so any process can do it.

Once a run has shown a memory library or tool, what is memory in a call depends on the calls before it. So a
later part follows those calls if the segment's first ones show any, and `are_whole` checks that it was right.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

from memtoll.analyzer.db.sync import rows
from memtoll.analyzer.db.sync.calls import CallReader
from memtoll.analyzer.db.sync.insert import Row, TableWriter
from memtoll.analyzer.db.sync.messages import KnownMessages
from memtoll.analyzer.db.sync.plan import Retags
from memtoll.proxy.accounting.price import Price
from memtoll.proxy.accounting.tokens import message_tokens
from memtoll.proxy.store.folder import Segment, SegmentReader
from memtoll.proxy.store.records import Call, Retag, RunEnd, RunRecord, RunStart, Sample, Scoring, Verdicts
from memtoll.proxy.wire.types import Message

_FIRST_RECORDS = 200
_CALLS_AT_ONCE = 100
_BYTES_AT_ONCE = 8 << 20


@dataclass(frozen=True)
class SegmentPart:
    """The records that end after one byte of the file and by another. By default, all of them."""

    segment: Segment
    skip: int = 0
    """How many of its records the database holds and can keep."""
    after_byte: int = 0
    to_byte: int | None = None


@dataclass
class PartRows:
    """Rows are encoded. Those of `tape_segments` and `tape_libraries` are in a segment's last part."""

    first: int = 0
    end: int = 0
    """The places of its first record, and of the one after its last."""
    tables: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    messages: dict[int, tuple[int, str]] = field(default_factory=dict)
    """The tokens and the row of each that was not known, by id."""
    prices: dict[Price, int] = field(default_factory=dict)
    retag_ids: set[str] = field(default_factory=set)
    followed_earlier_calls: bool = True
    affects_later_calls: bool = False


def are_whole(parts: Sequence[PartRows]) -> bool:
    """Whether a segment's parts hold just what one reading of it would."""
    return all(
        later.first == earlier.end and (later.followed_earlier_calls or not earlier.affects_later_calls)
        for earlier, later in pairwise(parts)
    )


@dataclass
class PartReader:
    writers: Mapping[str, TableWriter]
    known: KnownMessages
    retags: Retags

    def read(self, part: SegmentPart) -> PartRows:
        segment, found = part.segment, _PartBuilder(self, part.segment)
        reader = SegmentReader(segment)
        records = iter(reader)
        start = next(records, None)
        summary: Row = {"size_bytes": segment.size, "modified_ns": segment.modified_ns}
        if isinstance(start, RunStart):
            later = self.retags.for_run(start.run, start.replay_of)
            summary |= {"run": start.run, "root": start.replay_of, "retag_id": later and later.id}
            calls = CallReader(start, later, found.keep_message, found.keep_price)
            skip = 0 if calls.needs_earlier_calls else part.skip
            count = 1 + sum(1 for _ in islice(records, max(skip - 1, 0)))
            if count < skip:  # it holds fewer sound records than it did
                return self.read(replace(part, skip=0))
            if not skip and not part.after_byte:
                found.add("tape_runs", rows.run_row(start, calls.rules))
            found.rows.first, found.rows.end = skip or bool(part.after_byte), count
            found.add_records(part, reader, records, calls)
            if part.to_byte is None:
                for row in calls.library_rows():
                    found.add("tape_libraries", row)
        else:
            found.rows.end = int(start is not None)
        if part.to_byte is None:
            ending = {"records": found.rows.end, "state": reader.state, "problem": reader.problem}
            found.add("tape_segments", summary | ending)
        return found.rows


class _PartBuilder:
    def __init__(self, reader: PartReader, segment: Segment) -> None:
        self.rows = PartRows()
        self._writers, self._known = reader.writers, reader.known
        self._segment = segment.name
        self._calls: list[Call] = []  # those that are still to be made into rows
        self._call_bytes = 0

    def add(self, table: str, row: Row) -> None:
        row["segment"] = self._segment
        self.rows.tables[table].append(self._writers[table].encode(row))

    def keep_message(self, message: Message) -> int:
        """Store and tokenise a message unless that has been done; return its tokens."""
        if kept := self.rows.messages.get(message.id):
            return kept[0]
        if (tokens := self._known.tokens(message.id)) is None:
            tokens = message_tokens(message)
            encoded = self._writers["tape_messages"].encode(rows.message_row(message, tokens))
            self.rows.messages[message.id] = tokens, encoded
        return tokens

    def keep_price(self, price: Price) -> int:
        if (key := self.rows.prices.get(price)) is None:
            key = self.rows.prices[price] = rows.price_id(price)
        return key

    def add_records(
        self, part: SegmentPart, reader: SegmentReader, records: Iterator[RunRecord], calls: CallReader
    ) -> None:
        found = self.rows
        for record in records:
            if part.to_byte is not None and reader.position > part.to_byte:
                break
            found.end += 1
            if not part.after_byte or reader.position > part.after_byte:
                self._add_record(record, calls)
                continue
            found.first = found.end
            if found.end > _FIRST_RECORDS and not calls.needs_earlier_calls:
                found.followed_earlier_calls = False
            elif isinstance(record, Call):
                calls.follow(record)
        self._add_calls(calls)
        found.affects_later_calls = calls.needs_earlier_calls

    def _add_calls(self, calls: CallReader) -> None:
        for row in calls.rows(self._calls):
            self.add("tape_calls", row)
        self._calls, self._call_bytes = [], 0

    def _add_record(self, record: RunRecord, calls: CallReader) -> None:
        match record:
            case Call():
                self._calls.append(record)
                self._call_bytes += len(record.request) + len(record.response)
                if len(self._calls) >= _CALLS_AT_ONCE or self._call_bytes >= _BYTES_AT_ONCE:
                    self._add_calls(calls)
            case Scoring():
                for row in rows.outcome_rows(record):
                    self.add("tape_outcomes", row)
            case Verdicts():
                for row in rows.verdict_rows(record):
                    self.add("tape_verdicts", row)
            case Sample():
                self.add("tape_samples", rows.sample_row(record))
            case RunEnd():
                self.add("tape_run_ends", rows.run_end_row(record))
            case Retag():
                self.add("tape_retags", rows.retag_row(record))
                self.rows.retag_ids.add(record.id)
