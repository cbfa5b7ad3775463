"""Answering one call with another's response, for replay and coupling."""

from msgspec.structs import replace

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.store.records import Call, Origin


def without_request(call: Call) -> Call:
    """A recorded call with its request's body and stack removed, for an index in memory."""
    return replace(call, request=b"", site=())


def succeeded(call: Call) -> bool:
    if call.fault or call.status >= 400:
        return False
    return read_call(without_request(call)).response.outcome == "ok"


def copy_of(source: Call, asked: Call, origin: Origin) -> Call:
    """`asked`, answered as `source` was. A copy of a copy names the call that went upstream."""
    cell = source if origin == "replay" else asked
    return replace(
        asked,
        arm=cell.arm,
        factors=cell.factors,
        trial=cell.trial,
        upstream=source.upstream,
        changes=source.changes,
        status=source.status,
        response_headers=source.response_headers,
        response=source.response,
        withheld=source.withheld,
        fault=source.fault,
        first_byte_s=source.first_byte_s,
        latency_s=source.latency_s,
        origin=origin,
        source=source.source or source.id,
    )
