"""Taking memory out of task calls on their way, so that an agent runs as its own baseline.

Invariants:
- A call in which memory was found goes on without it, or is refused. It never goes on as it is.
- The edit comes before all else, so replay, coupling, the cap and the tape see the request that is sent.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.recognise import Recognised, Recogniser
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.parts import MemoryParts
from memtoll.proxy.rules.purposes import JUDGE
from memtoll.proxy.server.http import intake
from memtoll.proxy.server.http.forwarder import IncomingCall, is_signed
from memtoll.proxy.server.http.masking import with_request, without_encoding
from memtoll.proxy.server.refusal import Refusal
from memtoll.proxy.store.records import Call, Removed
from memtoll.proxy.wire.apis import is_rerank, likely_api, runs_no_model
from memtoll.proxy.wire.edit import Uneditable, edit_request
from memtoll.proxy.wire.requests import parse_request
from memtoll.proxy.wire.types import Api, Message


class MemoryRemover:
    """Give it each request, and then that call's record. It runs on the proxy's event loop."""

    def __init__(self, rules: Rules) -> None:
        self._recogniser = Recogniser(rules)
        self._own_calls: dict[str, Recognised] = {}

    def remove(self, incoming: IncomingCall, body: bytes) -> bytes:
        """Edit `incoming`, whose decoded body is `body`, and return its new one."""
        call, api = incoming.call, _api_of(incoming, body)
        request = parse_request(api, call.path, body)
        found = self._recogniser.request(call, request)
        if found.library:
            self._own_calls[call.id] = found
        if found.is_memory or found.purpose.name == JUDGE or not _is_answered(api, call.path):
            return body
        if not request.messages and "Content-Encoding" in incoming.request.headers:
            raise _refusal("its content encoding cannot be read.")
        if not (edits := found.parts.removal()):
            return body
        if is_signed(incoming):
            raise _refusal("its signature (SigV4) covers its body. Use a Bedrock API key.")
        try:
            edited = edit_request(api, body, edits)
        except Uneditable as error:
            raise _refusal(f"{error}.") from error

        removed = Removed(
            texts=tuple(map(incoming.secrets.scrub_text, _texts(request.messages, found.parts))),
            tools=tuple(sorted(found.parts.tools)),
            libraries=tuple(library.name for library in self._recogniser.versions),
        )
        call = replace(call, removed=removed, request_headers=without_encoding(call.request_headers))
        incoming.call, incoming.secrets = with_request(call, edited, edited, incoming.secrets)
        incoming.body = edited
        passed = incoming.headers.passed
        passed[:] = [(name, value) for name, value in passed if name.lower() != "content-encoding"]
        return edited

    def learn(self, call: Call) -> None:
        """Without the hook, only a library's own calls show which texts it holds."""
        if found := self._own_calls.pop(call.id, None):
            self._recogniser.response(call, read_call(call), found)


def _api_of(incoming: IncomingCall, body: bytes) -> Api:
    """No response is at hand yet to tell."""
    method, path = incoming.call.method, incoming.call.path
    if incoming.api != "other" or runs_no_model(method, path):
        return incoming.api
    likely, fields = likely_api(path), intake.top_level(body) or {}
    if "anthropic_version" in fields:  # Claude, invoked directly on Bedrock
        return "anthropic"
    return likely or ("generic" if "model" in fields else "other")


def _is_answered(api: Api, path: str) -> bool:
    """Whether a model writes an answer to it."""
    return api not in ("other", "embeddings") and not is_rerank(path)


def _texts(messages: Sequence[Message], parts: MemoryParts) -> list[str]:
    texts = (messages[place].text[start:end] for place, spans in parts.spans.items() for start, end in spans)
    return list(filter(None, texts))


def _refusal(reason: str) -> Refusal:
    message = f"Memory cannot be removed from this request, so it was not sent: {reason}"
    return Refusal(400, "memory_not_removed", message, "without_memory", halts=True)
