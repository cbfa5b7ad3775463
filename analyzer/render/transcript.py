"""The words around a transcript's messages, for `memtoll show` and the HTML report."""

from collections.abc import Iterator

from memtoll.analyzer.db.transcripts import Episode, TranscriptCall
from memtoll.analyzer.document.numbers import count, counted, seconds, usd


def episode_summary(episode: Episode) -> str:
    trial = "trial unknown" if episode.trial is None else f"trial {episode.trial}"
    score = "no score" if episode.score is None else f"score {episode.score:g}"
    return f"{trial}, {score}, error: {episode.error}" if episode.error else f"{trial}, {score}"


def call_facts(call: TranscriptCall) -> Iterator[str]:
    if call.model:
        yield call.model
    if call.input_tokens is not None:
        injected = f" ({call.injected_tokens:,} injected)" if call.injected_tokens else ""
        yield f"{call.input_tokens:,} in{injected}, {count(call.output_tokens)} out"
    if call.cost_usd:
        yield usd(call.cost_usd)
    yield f"{seconds(call.latency_s)} s"
    if call.context_truncated:
        yield "context truncated"
    if call.origin == "coupled":
        yield "coupled copy"


def repeats_note(call: TranscriptCall) -> str:
    """A note on the repeated messages that are not shown, if there are any."""
    if not call.kept:
        return ""
    note = f"{counted(call.kept, 'earlier message')} sent again"
    return f"{note}, {call.dropped:,} dropped" if call.dropped else note


def failure_note(call: TranscriptCall) -> str | None:
    if call.outcome == "ok":
        return None
    what = "The response broke off" if call.outcome == "truncated" else f"Failed with HTTP {call.status}"
    return f"{what}: {call.error}" if call.error else what
