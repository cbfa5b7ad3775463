"""Copying a study's runs for a bundle. Keys are removed everywhere, and local paths outside the bodies."""

import functools
import tomllib
from collections.abc import Collection

import tomli_w
from msgspec.structs import replace

from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.privacy import WITHHELD, Redactor
from memtoll.proxy.common.secret_fields import mask_body
from memtoll.proxy.common.secrets import is_credential, known_secrets, secrets_of
from memtoll.proxy.server.http.masking import stored_response_headers
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import (
    FORMAT,
    Call,
    Observed,
    Outcome,
    Retag,
    RunEnd,
    RunRecord,
    RunStart,
    Scoring,
    SegmentEnd,
    SegmentStart,
)
from memtoll.proxy.store.segment import SegmentEncoder


def copy_tape(source: Store, target: Store, study: str, records: "RecordRedactor") -> None:
    """A segment that was interrupted or damaged stays so, and the bundle's report says it."""
    target.create()
    for run in read_study_history(source, study).runs:
        for segment in run.segments:
            reader, encoder = SegmentReader(segment), SegmentEncoder()
            with (target.tape / segment.path.name).open("xb") as file:
                file.write(encoder.encode(SegmentStart(format=FORMAT, run=run.name, id=segment.name, at=0)))
                for record in reader:
                    file.write(encoder.encode(records.record(record)))
                if reader.state == "closed":
                    file.write(encoder.encode(SegmentEnd(id=segment.name, at=0)))


class RecordRedactor:
    """Without `bodies`, it also drops what an outcome may quote from a prompt or a response."""

    def __init__(self, redactor: Redactor, attributes: Collection[str], *, bodies: bool) -> None:
        self._redactor, self._attributes, self._bodies = redactor, attributes, bodies
        self._text = functools.lru_cache(maxsize=4096)(redactor.text)
        self._secrets = known_secrets()
        self._rules = functools.cache(self._rules_file)

    def record(self, record: RunRecord) -> RunRecord:
        redactor = self._redactor
        if isinstance(record, Call):
            request, in_fields = mask_body(record.request)  # an earlier release kept these
            echoes = secrets_of(in_fields)
            return replace(
                record,
                site=tuple(map(self._text, record.site)),
                observed=record.observed and self._observed(record.observed),
                removed=record.removed
                and replace(record.removed, texts=tuple(map(redactor.text, record.removed.texts))),
                upstream=record.upstream and self._text(record.upstream),
                path=redactor.without_keys(record.path),
                request_headers=self._headers(record.request_headers),
                response_headers=self._headers(stored_response_headers(record.response_headers)),
                changes=redactor.data(record.changes),
                request=redactor.body(echoes.scrub(request)),
                response=redactor.body(record.response if record.withheld else echoes.scrub(record.response)),
            )
        if isinstance(record, RunStart):
            return replace(
                record,
                upstream=redactor.data(record.upstream),
                captures=redactor.data(record.captures),
                rules=tuple(map(self._rules, record.rules)),
            )
        if isinstance(record, Retag):
            return replace(record, rules=tuple(map(self._rules, record.rules)))
        if isinstance(record, RunEnd):
            return replace(
                record, uncaptured={redactor.without_keys(k): n for k, n in record.uncaptured.items()}
            )
        if not isinstance(record, Scoring):  # verdicts and samples hold no text
            return record
        return replace(
            record, source=redactor.data(record.source), outcomes=tuple(map(self._outcome, record.outcomes))
        )

    def _observed(self, observed: Observed) -> Observed:
        return replace(
            observed,
            worker=observed.worker and self._text(observed.worker),
            recalled=tuple(self._redactor.body(text.encode()).decode() for text in observed.recalled),
        )

    def _headers(self, headers: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return tuple((name, WITHHELD if is_credential(name) else self._text(text)) for name, text in headers)

    def _rules_file(self, text: str) -> str:
        if self._redactor.text(text) == text:
            return text
        return tomli_w.dumps(self._redactor.data(tomllib.loads(text)))

    def _outcome(self, outcome: Outcome) -> Outcome:
        attributes = {
            name: value if name in self._attributes else self._redactor.data(value)
            for name, value in outcome.attributes.items()
            if self._bodies or name in self._attributes or name == "group"
        }
        error = outcome.error and (self._redactor.text(outcome.error) if self._bodies else WITHHELD)
        error = error and self._secrets.scrub_text(error, error=True)
        return replace(
            outcome, error=error, attributes=attributes, detail=self._redactor.data(outcome.detail)
        )
