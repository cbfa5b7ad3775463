"""A copy of a study's tape, and of no other run, with no key and with no local path outside the bodies."""

import functools
import tomllib
from collections.abc import Collection

import tomli_w
from msgspec.structs import replace

from memtoll.harness.study.plan.history import labelled_starts
from memtoll.harness.study.plan.privacy import WITHHELD, Censor
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import (
    FORMAT,
    Call,
    Outcome,
    Retag,
    RunEnd,
    RunRecord,
    RunStart,
    SegmentEnd,
    SegmentStart,
)
from memtoll.proxy.store.segment import SegmentEncoder


def copy_tape(source: Store, target: Store, study: str, cleaner: "Cleaner") -> None:
    """A segment that was interrupted or damaged stays so, and the bundle's report says it."""
    target.create()
    for run in labelled_starts(source, study):
        for segment in source.segments(run):
            reader, encoder = SegmentReader(segment), SegmentEncoder()
            with (target.tape / segment.path.name).open("xb") as file:
                file.write(encoder.encode(SegmentStart(format=FORMAT, run=run, id=segment.name, at=0)))
                for record in reader:
                    file.write(encoder.encode(cleaner.record(record)))
                if reader.state == "closed":
                    file.write(encoder.encode(SegmentEnd(id=segment.name, at=0)))


class Cleaner:
    """Without `bodies`, it also drops what an outcome may quote from a prompt or a response."""

    def __init__(self, censor: Censor, attributes: Collection[str], *, bodies: bool) -> None:
        self._censor, self._attributes, self._bodies = censor, attributes, bodies
        self._text = functools.lru_cache(maxsize=4096)(censor.text)
        self._rules = functools.cache(self._rules_file)

    def record(self, record: RunRecord) -> RunRecord:
        censor = self._censor
        if isinstance(record, Call):
            return replace(
                record,
                site=tuple(map(self._text, record.site)),
                upstream=record.upstream and self._text(record.upstream),
                path=censor.target(record.path),
                request_headers=self._headers(record.request_headers),
                response_headers=self._headers(record.response_headers),
                changes=censor.data(record.changes),
                request=censor.body(record.request),
                response=censor.body(record.response),
            )
        if isinstance(record, RunStart):
            return replace(
                record,
                upstream=censor.data(record.upstream),
                captures=censor.data(record.captures),
                rules=tuple(map(self._rules, record.rules)),
            )
        if isinstance(record, Retag):
            return replace(record, rules=tuple(map(self._rules, record.rules)))
        if isinstance(record, RunEnd):
            return replace(record, uncaptured={censor.target(k): n for k, n in record.uncaptured.items()})
        return replace(
            record, source=censor.data(record.source), outcomes=tuple(map(self._outcome, record.outcomes))
        )

    def _headers(self, headers: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return tuple(
            (name, WITHHELD if Censor.names_a_key(name) else self._text(text)) for name, text in headers
        )

    def _rules_file(self, text: str) -> str:
        if self._censor.text(text) == text:
            return text
        return tomli_w.dumps(self._censor.data(tomllib.loads(text)))

    def _outcome(self, outcome: Outcome) -> Outcome:
        attributes = {
            name: value if name in self._attributes else self._censor.data(value)
            for name, value in outcome.attributes.items()
            if self._bodies or name in self._attributes or name == "group"
        }
        error = outcome.error and (self._censor.text(outcome.error) if self._bodies else WITHHELD)
        return replace(outcome, error=error, attributes=attributes, detail=self._censor.data(outcome.detail))
