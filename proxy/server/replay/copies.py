"""Answering one call with another's response, for replay and coupling."""

from msgspec.structs import replace

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.faults import FAILED_FINISHES, is_hollow, was_cut_by_client
from memtoll.proxy.store.records import Call, Origin

_PLACE = ("arm", "factors", "trial")
_ANSWER = (
    *("upstream", "changes", "status", "response_headers", "response"),
    *("withheld", "fault", "first_byte_s", "latency_s"),
)


def without_request(call: Call) -> Call:
    """A recorded call with its request's body and stack removed, for an index in memory."""
    return replace(call, request=b"", site=(), observed=None, removed=None)


def succeeded(call: Call) -> bool:
    if call.fault or call.status >= 400:
        return False
    reading = read_call(without_request(call))
    is_whole = reading.response.outcome == "ok" and reading.response.finish_reason not in FAILED_FINISHES
    return is_whole and not is_hollow(call, reading)


def copy_of(source: Call, asked: Call, origin: Origin) -> Call:
    """`asked`, answered as `source` was. A copy of a copy names the call that went upstream."""
    fields = _ANSWER + _PLACE if origin == "replay" else _ANSWER  # a coupled copy stays in its own cell
    copied = {name: getattr(source, name) for name in fields}
    if was_cut_by_client(source):
        copied["client_left"] = True
    return replace(asked, **copied, origin=origin, source=source.source or source.id)
