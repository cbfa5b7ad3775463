"""A memory service's call: one of memory's own that is no model call, and is priced by the call."""

from typing import NamedTuple
from urllib.parse import urlsplit

from memtoll.proxy.accounting.call import ParsedCall
from memtoll.proxy.accounting.recognise import Recognised
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import runs_no_model


class Service(NamedTuple):
    """A price may be given under either of these."""

    name: str | None
    """Its library's, or else its host."""
    host: str | None


def service_of(call: Call, reading: ParsedCall, found: Recognised) -> Service | None:
    if not found.is_memory or reading.api != "other":
        return None
    if not found.library and runs_no_model(call.method, call.path):
        return None  # counting tokens and the like is free, even when a memory does it
    host = call.host or urlsplit(call.upstream or "").netloc or None
    return Service(found.library.name if found.library else host, host)
