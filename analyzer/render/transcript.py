"""The words around a transcript's messages, for `memtoll show`, the HTML report and the viewer."""

from collections.abc import Iterator

from memtoll.analyzer.db.conversation import TranscriptCall
from memtoll.analyzer.db.owners import OwnerCall
from memtoll.analyzer.db.replies import EpisodeReply
from memtoll.analyzer.db.transcripts import Episode
from memtoll.analyzer.document.numbers import count, counted, seconds, series, usd

_FIELD_REASONS = {
    "blank": "left blank",
    "stale": "a value that no longer held",
    "unparsable": "the reply could not be read",
}
_TRACES = {
    "never-stored": "The fact was never stored.",
    "not-retrieved": "The fact was stored, but not retrieved.",
    "not-used": "The fact was in the prompt, but not used.",
}


def episode_summary(episode: Episode, trials: int = 1, metric: str | None = None) -> str:
    """`trials` is how many its task has in its cell. `metric` is one of its own, to give beside the score."""
    trial = "trial unknown" if episode.trial is None else f"trial {episode.trial}"
    if trials > 1 and episode.trial and episode.trial <= trials:
        trial += f" of {trials}"
    parts = [trial, "no score" if episode.score is None else f"score {episode.score:g}"]
    if metric and (value := episode.metrics[metric]) is not None:
        parts.append(f"{metric} {value:g}")
    return ", ".join([*parts, f"error: {episode.error}"] if episode.error else parts)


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


def running_cost(call: OwnerCall) -> str:
    own = "cost unknown" if call.cost_usd is None else usd(call.cost_usd)
    return f"{own} ({usd(call.total_usd, at_least=call.total_unknown)} so far)" if call.total_usd else own


def scorer_reasons(episode: Episode, reply: EpisodeReply) -> Iterator[str]:
    """Whatever is on record about why an episode got its score."""
    for name, field in reply.fields.items():
        if reason := field.get("reason"):
            trace = _TRACES.get(field.get("trace") or "", "")
            yield f"{name}: {_FIELD_REASONS.get(reason, reason)}. {trace}".rstrip()
    if reply.fields and not any(field.get("reason") for field in reply.fields.values()):
        yield "Every field is right." if len(reply.fields) > 1 else "The answer is right."
    for name, text in reply.explanations.items():
        yield f"{name}: {text}"
    metrics = [f"{name} {value:.4g}" for name, value in episode.metrics.items() if value is not None]
    if metrics and not reply.fields:
        yield f"Metrics: {series(metrics)}."
    if reply.judge_reply:
        yield f"The judge said: {reply.judge_reply}"
    for judge, correct in reply.verdicts:
        whose = f"Judged again by {judge}" if judge else "Your own mark"
        yield f"{whose}: {'right' if correct else 'wrong'}."
