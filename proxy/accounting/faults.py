"""Whose fault a failed call is. Only a failure that the request itself caused may count against an arm."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from memtoll.proxy.accounting.call import ParsedCall, read_call, response_body
from memtoll.proxy.accounting.meter import may_be_billed
from memtoll.proxy.store.records import Call, RunRecord
from memtoll.proxy.wire.apis import classify
from memtoll.proxy.wire.types import Request

OUT_OF_CREDIT = re.compile(
    rb"insufficient_quota|billing_hard_limit_reached|budget_exceeded|credit balance is too low|AccountOverdue"
)
"""What gateways say, beside HTTP 402, when waiting will not help."""

_BAD_REQUEST = (400, 413, 414, 415, 422, 431)
OUTAGES = {
    401: "the gateway did not accept the key",
    402: "the gateway asked for payment",
    403: "the gateway refused access",
    408: "the gateway was unavailable",
    429: "a rate limit or a quota was reached",
}
# The codes of an error that comes inside a 200, and says that the request was at fault.
_BAD_REQUEST_CODE = re.compile(
    rb'"(?:code|type|status)"\s*:\s*"?(?:400|413|422|invalid_request_error|invalid_prompt|INVALID_ARGUMENT'
    rb"|context_length_exceeded|request_too_large|content_filter|content_policy_violation)\b"
)
# The codes of an error that comes as a bad request, though the request was not at fault.
_OUTAGE_CODE = re.compile(
    rb'"(?:API_KEY_INVALID|invalid_api_key|rate_limit_exceeded|rate_limit_error|overloaded_error|server_error'
    rb'|RESOURCE_EXHAUSTED|UNAVAILABLE|ThrottlingException)"'
)
_ERROR_BYTES = 4096  # an error ends a stream
FAILED_FINISHES = ("error", "insufficient_system_resource")
"""Finish reasons with which a gateway ends an answer that it could not complete."""


def was_cut_by_client(call: Call) -> bool:
    """Whether the client left a stream, which the proxy then closed before its end."""
    if not call.client_left or call.fault or call.status >= 300:
        return False
    return read_call(call).response.outcome == "truncated"


def outside_fault(call: Call, reading: ParsedCall) -> str | None:
    """Why the call failed, if the gateway, the network or memtoll was the cause."""
    if call.was_dropped:
        return "a call's client gave up after the spend cap had held it"
    if call.was_refused:
        return f"the proxy refused a call ({call.status})"
    if call.fault is not None:
        return (
            None
            if call.fault == "too-large"
            else f"a call got no whole answer from the gateway ({call.fault})"
        )
    if call.status in OUTAGES or call.status >= 500:
        return f"{OUTAGES.get(call.status, 'the gateway was unavailable')} ({call.status})"
    response = reading.response
    if response.finish_reason in FAILED_FINISHES:
        return "the gateway could not complete an answer"
    if response.outcome == "ok" or 300 <= call.status < 400:
        return None
    said = response_body(call)[-_ERROR_BYTES:]
    if _OUTAGE_CODE.search(said) or OUT_OF_CREDIT.search(said):
        return f"the gateway reported an outage or a quota ({call.status})"
    if call.status >= 400:
        is_model_call = classify(call.method, call.path) != "other"  # a service's 404 is an answer
        return (
            f"the gateway failed ({call.status})"
            if is_model_call and call.status not in _BAD_REQUEST
            else None
        )
    if response.outcome == "truncated":  # events that memtoll does not know may well be whole
        return None if response.shape == "other" or call.client_left else "the gateway cut an answer short"
    return None if _BAD_REQUEST_CODE.search(said) else f"the gateway reported an error inside a {call.status}"


@dataclass
class JobCalls:
    """A run's model calls, by task. Calls with no task are under None."""

    answered: set[str | None] = field(default_factory=set)
    failed: dict[str | None, str] = field(default_factory=dict)
    """A request was never answered well, though retries may have been made."""
    cut_off: dict[str | None, str] = field(default_factory=dict)
    """As `failed`, and through no fault of the arm's."""
    paid: int = 0


def job_calls(records: Iterable[RunRecord]) -> JobCalls:
    calls = JobCalls()
    last: dict[tuple[str | None, bytes], tuple[str | None, int | None]] = {}
    for call in records:
        if isinstance(call, Call) and may_be_billed(call):
            reading = read_call(call, Request())  # only the response matters
            reason, is_model_call = outside_fault(call, reading), reading.api != "other"
            request = hashlib.sha256(call.path.encode(errors="replace") + call.request).digest()
            calls.paid += is_model_call and call.origin == "upstream"
            has_failed = is_model_call and (call.status >= 400 or reading.response.outcome == "error")
            last[call.task, request] = reason, call.status if has_failed else None
            if reason is None and is_model_call and not has_failed:
                calls.answered.add(call.task)
            elif reason and call.origin == "refused" and not call.client_left:  # no retry makes up for this
                calls.cut_off[call.task] = reason
    for (task, _), (reason, status) in last.items():
        if reason:
            calls.cut_off.setdefault(task, reason)
        elif status is not None:
            calls.failed[task] = f"the gateway answered with an error ({status})"
    return calls
