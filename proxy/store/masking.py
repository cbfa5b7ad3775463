"""Masking keys in what a runner or a scorer hands to the tape. The proxy masks each call as it reads it."""

from msgspec.structs import replace

from memtoll.proxy.common.secrets import Secrets, known_secrets
from memtoll.proxy.store.records import Outcome, RunEnd, RunRecord, Scoring


def without_known_keys(record: RunRecord) -> RunRecord:
    if isinstance(record, Scoring):
        secrets = known_secrets()
        return replace(record, outcomes=tuple(_masked(outcome, secrets) for outcome in record.outcomes))
    if isinstance(record, RunEnd) and record.uncaptured:
        secrets = known_secrets()
        return replace(record, uncaptured={secrets.scrub_text(k): n for k, n in record.uncaptured.items()})
    return record


def _masked(outcome: Outcome, secrets: Secrets) -> Outcome:
    """The task and the owner stay, as they join the outcome to its calls."""
    return replace(
        outcome,
        error=outcome.error and secrets.scrub_text(outcome.error, error=True),
        attributes=secrets.scrub_data(outcome.attributes),
        detail=secrets.scrub_data(outcome.detail),
    )
