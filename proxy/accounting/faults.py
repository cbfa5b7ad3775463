"""Whose fault a failed call is. Only a failure that the request itself caused may count against an arm."""

import re

from memtoll.proxy.accounting.call import ParsedCall, read_call, response_body
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import classify
from memtoll.proxy.wire.values import leading_values, read_json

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
_CHOICE = re.compile(rb'"choices"\s*:\s*\[\s*\{')
_NO_VECTORS = re.compile(rb'"data"\s*:\s*(?:null|\[\s*\])')
_FILTERED = re.compile(rb'"(?:filtered|blocked)"\s*:\s*true|"content_filter"|"block_?[Rr]eason"\s*:\s*"')


def is_hollow(call: Call, reading: ParsedCall) -> bool:
    """Whether it has an answer's form, but no choice or vector in it. A content filter's is an answer."""
    response = reading.response
    if response.outcome != "ok" or response.reply or response.finish_reason:
        return False
    if reading.api == "embeddings":
        return bool(_NO_VECTORS.search(response_body(call)[:_ERROR_BYTES]))
    if response.shape not in ("chat", "completions"):
        return False
    body = response_body(call)
    return not (_CHOICE.search(body) or _FILTERED.search(body))


def _is_broken_json(body: bytes) -> bool:
    is_json = body.lstrip().startswith((b"{", b"["))
    return is_json and read_json(body) is None and next(iter(leading_values(body)), None) is None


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
    if is_hollow(call, reading):
        return f"the gateway sent a {call.status} with no answer in it"
    is_model_call = classify(call.method, call.path) != "other"  # a service's 404 is an answer
    if 300 <= call.status < 400:
        return f"the gateway redirected a call ({call.status})" if is_model_call else None
    if response.outcome == "ok":
        return None
    said = response_body(call)[-_ERROR_BYTES:]
    if _OUTAGE_CODE.search(said) or OUT_OF_CREDIT.search(said):
        return f"the gateway reported an outage or a quota ({call.status})"
    if call.status >= 400:
        return (
            f"the gateway failed ({call.status})"
            if is_model_call and call.status not in _BAD_REQUEST
            else None
        )
    if response.outcome == "truncated":  # events that memtoll does not know may well be whole
        is_cut = response.shape != "other" or _is_broken_json(response_body(call))
        return "the gateway cut an answer short" if is_cut and not call.client_left else None
    return None if _BAD_REQUEST_CODE.search(said) else f"the gateway reported an error inside a {call.status}"
