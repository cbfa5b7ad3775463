"""Tape records as rows of the tables in `sql/tables/`. A column that a row leaves out is NULL."""

import math
from array import array
from collections.abc import Iterator

import msgspec
from xxhash import xxh3_64_intdigest

from memtoll.analyzer.db.sync.insert import Row
from memtoll.proxy.accounting.call import ParsedCall
from memtoll.proxy.accounting.cost import Step
from memtoll.proxy.accounting.price import Price
from memtoll.proxy.common.text import composed
from memtoll.proxy.rules import Rules
from memtoll.proxy.store.records import (
    Call,
    Removed,
    Retag,
    RunEnd,
    RunStart,
    Sample,
    Scoring,
    TokenColumns,
    Verdicts,
)
from memtoll.proxy.wire.messages import message
from memtoll.proxy.wire.types import Message, Usage
from memtoll.proxy.wire.values import canonical

_USAGE_COLUMNS = [name for name in Usage.__struct_fields__ if name.endswith(("_tokens", "_usd"))]
_STEP_COUNTS = [name for name in _USAGE_COLUMNS if name not in ("reasoning_tokens", "billed_usd")]
_SHOWN_AS_GENERIC = ("bedrock", "ollama")  # the values of `calls.api` stay those that were released
_MOST_TOKENS = 2**63 - 1
_STAND_IN = ("x-memtoll-stand-in", "1")
_encode = msgspec.json.Encoder(order="sorted").encode


def _timestamp(seconds: float) -> int:
    return round(seconds * 1e6)


def _copied(record: object, *names: str) -> Row:
    """The columns that have the same name and value as a field of the record."""
    return {name: getattr(record, name) for name in names}


def run_row(start: RunStart, rules: Rules) -> Row:
    return {
        **_copied(start, "run", "arm", "trial", "upstream", "version"),
        **_copied(start, "replay_of", "resumes", "builds", "uses"),
        "started_at": _timestamp(start.at),
        "factors": canonical(start.factors),
        "labels": canonical(start.labels),
        "rules": rules.texts,
        "has_purpose_rules": bool(rules.purpose),
        "has_injection_rules": bool(rules.injected),
        "has_truncation_rules": bool(rules.truncation_markers),
    }


def run_end_row(end: RunEnd) -> Row:
    return {
        "run": end.run,
        "ended_at": _timestamp(end.at),
        "exit_status": end.exit_status,
        "uncaptured": canonical(end.uncaptured),
    }


def retag_row(retag: Retag) -> Row:
    return {"retag_id": retag.id, "run": retag.run, "given_at": _timestamp(retag.at), "rules": retag.rules}


def verdict_rows(verdicts: Verdicts) -> Iterator[Row]:
    shared = {"run": verdicts.run, "given_at": _timestamp(verdicts.at), "judge": verdicts.judge}
    return (shared | {"answer_id": key, "correct": correct} for key, correct in verdicts.correct.items())


def sample_row(sample: Sample) -> Row:
    return {"run": sample.run, "drawn_at": _timestamp(sample.at), "sample": canonical(sample)}


def outcome_rows(scoring: Scoring) -> Iterator[Row]:
    shared = {
        "scoring_id": scoring.id,
        **_copied(scoring, "run", "arm", "source", "digest"),
        "scored_at": _timestamp(scoring.at),
        "factors": canonical(scoring.factors),
    }
    for outcome in scoring.outcomes:
        tokens = outcome.tokens or TokenColumns()
        yield shared | {
            **_copied(outcome, "trial", "error"),
            "task": composed(outcome.task),
            "owner": outcome.owner and composed(outcome.owner),
            "score": outcome.score if outcome.score is not None and math.isfinite(outcome.score) else None,
            "metrics": canonical(outcome.metrics),
            "attributes": canonical(outcome.attributes),
            "detail": canonical(outcome.detail),
            **{f"runner_{name}_tokens": getattr(tokens, name) for name in tokens.__struct_fields__},
            "runner_latency_s": outcome.latency_s,
        }


def call_row(call: Call, reading: ParsedCall) -> Row:
    """All of a call's row but what depends on rules and prices."""
    request, response, usage = reading.request, reading.response, reading.usage
    message_ids = [message.id for message in request.messages]
    params = canonical(request.params)
    prompt_hash = xxh3_64_intdigest(array("Q", message_ids).tobytes()) if message_ids else None
    identity = _encode((request.model, params, prompt_hash)) if message_ids else call.request
    row = {
        "call_id": call.id,
        "run": call.run,
        "arm": call.arm,
        "trial": call.trial,
        "method": call.method,
        "path": call.path,
        "host": call.host,
        "upstream": call.upstream,
        "task": call.task and composed(call.task),
        "owner": call.owner and composed(call.owner),
        "started_at": _timestamp(call.at),
        "tag_key": xxh3_64_intdigest(
            _encode((call.run, call.arm, call.factors, call.task, call.trial, call.owner))
        ),
        "factors": canonical(call.factors),
        "site": "\n".join(call.site) or None,
        "api": "generic" if reading.api in _SHOWN_AS_GENERIC else reading.api,
        "model": reading.model,
        "billable": reading.billable,
        "usage_source": reading.usage_source,
        "request_model": request.model,
        "params": params,
        "changes": canonical(call.changes),
        "stream": request.stream,
        "request_bytes": len(call.request),
        "request_hash": xxh3_64_intdigest(identity),
        "prompt_hash": prompt_hash,
        "message_ids": message_ids,
        "status": call.status,
        "fault": call.fault,
        "client_left": call.client_left,
        "first_byte_s": call.first_byte_s,
        "latency_s": call.latency_s,
        "origin": call.origin,
        "outcome": response.outcome,
        "error": response.error,
        "finish_reason": response.finish_reason,
        "fingerprint": response.fingerprint,
        "provider": response.provider,
        "response_id": response.id,
        "response_bytes": len(call.response),
        "reply_id": response.reply.id if response.reply else None,
        "stand_in": _STAND_IN in call.response_headers,
        "source_call_id": call.source,
        "usage_inconsistent": bool(usage and usage.inconsistent),
    }
    if usage:
        row |= _copied(usage, *_USAGE_COLUMNS)
    return row


def removed_message(removed: Removed) -> Message:
    """All that was taken out of a request, as one message."""
    return message("system", "\n".join([*removed.texts, *(f"[tool: {name}]" for name in removed.tools)]))


def step_row(step: Step, price_id: int | None) -> Row:
    counts = {name: getattr(step.usage, name) or 0 for name in _STEP_COUNTS}
    return {"other_model": step.other_model, "price_id": price_id, **counts}


def message_row(message: Message, tokens: int) -> Row:
    return {
        "message_id": message.id,
        **_copied(message, "role", "text", "attachments"),
        "tool_calls": canonical(message.tool_calls),
        "tokens": tokens,
    }


def price_id(price: Price) -> int:
    return xxh3_64_intdigest(_encode(price))


def price_rows(price: Price) -> list[Row]:
    ceilings = [tier.above_tokens for tier in price.tiers[1:]] + [_MOST_TOKENS]
    return [
        {
            "price_id": price_id(price),
            "price": price.label,
            "price_source": price.source,
            "from_tokens": tier.above_tokens + 1 if number else 0,
            "to_tokens": ceilings[number],
            "input_usd_per_mtok": tier.input,
            "output_usd_per_mtok": tier.output,
            "cache_read_usd_per_mtok": tier.cache_read,
            "cache_write_usd_per_mtok": tier.cache_write,
            "cache_write_1h_usd_per_mtok": tier.cache_write_1h,
            "per_call_usd": tier.per_call,
        }
        for number, tier in enumerate(price.tiers)
    ]
