"""What a plain chat completion is billed for, read without its answer. The spend cap asks that of every call.

Invariant: where this reads a body, its model, tier, usage and paid tools are those of `parse_response`.
"""

import msgspec
from msgspec import Raw, Struct

from memtoll.proxy.wire.paid_tools import may_show_paid_tools
from memtoll.proxy.wire.types import Response
from memtoll.proxy.wire.usage import read_usage, service_tier
from memtoll.proxy.wire.values import Object


class _Completion(Struct):
    choices: Raw
    model: str
    usage: Object
    service_tier: str | None = None


_decode = msgspec.json.Decoder(_Completion).decode


def parse_bill(body: bytes) -> Response | None:
    """A `Response` with no reply. None if the bill may depend on the rest of the body."""
    try:
        completion = _decode(body)
    except (ValueError, RecursionError):
        return None
    stated = {key: value for key, value in completion.usage.items() if value is not None}
    usage = read_usage(stated)
    if not (usage and usage.input_tokens and usage.output_tokens) or may_show_paid_tools(body, stated):
        return None
    tier = completion.service_tier or service_tier(stated) or None
    return Response(
        outcome="ok", shape="chat", model=completion.model or None, service_tier=tier, usage=usage
    )
