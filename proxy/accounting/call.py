"""The one way to understand a recorded call. Sync, the spend cap and the live display all use it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from memtoll.proxy.accounting.price import Price
from memtoll.proxy.accounting.tokens import content_tokens, count_tokens, prompt_tokens
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import classify, is_rerank, likely_api, runs_no_model, starts_work
from memtoll.proxy.wire.bills import parse_bill
from memtoll.proxy.wire.encodings import MAX_BODY_BYTES, decode_body
from memtoll.proxy.wire.replies import parse_response
from memtoll.proxy.wire.requests import parse_request
from memtoll.proxy.wire.types import Api, Request, Response, Usage
from memtoll.proxy.wire.usage import as_usd, read_usage

UsageSource = Literal["reported", "estimated", "unknown"]

_NO_USAGE = Usage(input_tokens=0, output_tokens=0)
_STILL_RUNNING = ("queued", "in_progress")
_ONLY_LOADED = ("load", "unload")  # Ollama's answer to a request with no prompt
_BEDROCK_HEADERS = {
    "x-amzn-bedrock-input-token-count": "input_tokens",
    "x-amzn-bedrock-output-token-count": "output_tokens",
    "x-amzn-bedrock-cache-read-input-token-count": "cache_read_input_tokens",
    "x-amzn-bedrock-cache-write-input-token-count": "cache_creation_input_tokens",
}


class ParsedCall(Struct, frozen=True):
    api: Api
    request: Request
    response: Response
    model: str | None
    """As the response reports it, else as it was sent."""
    usage: Usage | None
    usage_source: UsageSource
    billable: bool
    """A model ran, or may have. With no `usage`, the call's cost is unknown; if not billable, it is 0."""


def read_call(call: Call, request: Request | None = None) -> ParsedCall:
    """Giving a `request` spares reading the call's own. If it is partial, so is any estimate of usage."""
    api = classify(call.method, call.path)
    no_model = runs_no_model(call.method, call.path)
    if no_model and call.status < 400:
        return _no_model_call(Response(outcome="truncated" if call.fault else "ok"))
    headers = dict(call.response_headers)
    response = _read_response(call, api, headers)
    if response.usage is None and (counted := _usage_by_header(headers)):
        response = replace(response, usage=counted)
    is_answer_read = api != "other" or response.usage is not None or response.shape != "other"
    if api == "other" and not no_model:
        api = _api_of_unknown_path(call, response)
    if api == "other":
        return _no_model_call(Response(outcome=response.outcome, error=response.error))
    request = request or parse_request(api, call.path, request_body(call), call.changes)
    billable = response.usage is not None or may_have_run(call)
    # An answer that cannot be read may be most of the cost, unless the API charges only for its input.
    is_countable = billable and (is_answer_read or api == "embeddings" or is_rerank(call.path))
    usage, source = _usage(api, request, response) if is_countable else (None, "unknown")
    if usage and usage.billed_usd is None and (billed := _billed_by_header(headers)):
        usage = replace(usage, billed_usd=billed)
    return ParsedCall(api, request, response, response.model or request.model, usage, source, billable)


def read_bill(call: Call, request: Request) -> ParsedCall:
    """Enough of a call to price it, as quickly as that can be read. `request` may lack its messages."""
    is_plain = classify(call.method, call.path) == "chat" and "web_search_options" not in request.params
    if is_plain and (response := parse_bill(call.response)):
        return ParsedCall(
            "chat", request, response, response.model or request.model, response.usage, "reported", True
        )
    reading = read_call(call, request)
    return (
        reading if reading.usage_source == "reported" else read_call(call)
    )  # an estimate needs the messages


def _api_of_unknown_path(call: Call, response: Response) -> Api:
    """By the response. Where that says nothing, by the path together with the request."""
    likely = likely_api(call.path)
    if response.shape == "ollama" and response.finish_reason in _ONLY_LOADED:
        return "other"
    shape = None if response.shape in ("other", "generic") else response.shape
    if response.usage or (response.reply and shape):
        return shape or likely or "generic"
    if starts_work(call.path):
        return "generic"
    if likely is None:
        return "other"
    request = parse_request(likely, call.path, request_body(call))
    names_no_model = likely == "embeddings" or is_rerank(call.path)  # as a server of one model need not
    return (shape or likely) if request.model or (names_no_model and request.messages) else "other"


def _no_model_call(response: Response) -> ParsedCall:
    return ParsedCall("other", Request(), response, None, None, "unknown", False)


def _decoded(body: bytes, encoding: str | None) -> bytes:
    return decode_body(body, encoding, max(MAX_BODY_BYTES, len(body))) if encoding else body


def request_body(call: Call) -> bytes:
    """Less its content encoding. One that cannot be decoded is empty."""
    return _decoded_or_empty(call.request, call.request_headers)


def response_body(call: Call) -> bytes:
    return _decoded_or_empty(call.response, call.response_headers)


def _decoded_or_empty(body: bytes, headers: tuple[tuple[str, str], ...]) -> bytes:
    try:
        return _decoded(body, dict(headers).get("content-encoding"))
    except ValueError:
        return b""


def _read_response(call: Call, api: Api, headers: dict[str, str]) -> Response:
    try:
        body = _decoded(call.response, headers.get("content-encoding"))
    except ValueError as error:
        return Response(outcome="error", error=f"The response cannot be read: {error}.")
    return parse_response(api, call.status, headers.get("content-type"), body, call.fault)


def may_have_run(call: Call) -> bool:
    """An error status from the upstream is a refusal. A reset or a timeout leaves the question open."""
    if call.was_refused or call.fault == "unreachable":
        return False
    return call.status < 300 or (call.fault is not None and call.status >= 500)


def _usage(api: Api, request: Request, response: Response) -> tuple[Usage | None, UsageSource]:
    """What was reported, with an estimate for each side that is missing. Never a made-up 0."""
    usage = response.usage or _NO_USAGE
    has_output = response.reply is not None or response.unshown != ""
    if api == "embeddings" and usage.output_tokens:
        usage = replace(usage, output_tokens=0, input_tokens=usage.input_tokens or usage.output_tokens)
    lacks_input = usage.input_tokens == 0
    lacks_output = has_output and not (
        (usage.output_tokens or usage.states_no_output) and response.usage_is_final
    )
    if has_output and not lacks_output and usage.states_no_output:  # keep its 0, but flag it
        usage = replace(usage, inconsistent=True)
    if not lacks_input and not lacks_output:
        return usage, "reported" if response.usage_is_final else "estimated"
    if lacks_input:
        answered = has_output or (response.outcome == "ok" and response.finish_reason not in _STILL_RUNNING)
        if not (answered or usage.output_tokens) or not request.messages or request.hidden_context:
            return None, "unknown"
        usage = replace(usage, input_tokens=max(prompt_tokens(api, request.messages), 1))
    if lacks_output:
        seen = count_tokens(response.unshown) + (content_tokens(response.reply) if response.reply else 0)
        usage = replace(usage, output_tokens=max(usage.output_tokens, seen))
    return usage, "estimated"


def _usage_by_header(headers: dict[str, str]) -> Usage | None:
    stated = {name: headers[header] for header, name in _BEDROCK_HEADERS.items() if header in headers}
    return read_usage(stated) if stated else None


def _billed_by_header(headers: dict[str, str]) -> float | None:
    stated = headers.get("x-litellm-response-cost")
    try:
        return as_usd(float(stated)) if stated else None
    except ValueError:
        return None


def price_of(call: Call, reading: ParsedCall, prices: Prices) -> Price | None:
    tier = reading.response.service_tier
    return prices.find(reading.model, reading.request.model, call.upstream, call.at, tier)
