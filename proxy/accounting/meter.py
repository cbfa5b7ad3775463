"""What the spend cap expects a call to cost, and what it charges for it. No I/O.

Invariant: a call that may have been billed is never charged nothing, unless its price is 0.
"""

import functools
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from memtoll.proxy.accounting.call import (
    ParsedCall,
    may_have_run,
    price_of,
    read_bill,
    request_body,
    response_body,
)
from memtoll.proxy.accounting.cost import cost_of, steps_of, tool_fees
from memtoll.proxy.accounting.price import Price
from memtoll.proxy.accounting.recognise import Recogniser
from memtoll.proxy.accounting.tokens import rough_count
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.rules import Rules
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import DIALECTS, classify, likely_api, runs_no_model
from memtoll.proxy.wire.replies import parse_response
from memtoll.proxy.wire.requests import parse_request
from memtoll.proxy.wire.types import Api, Request, Usage

ASSUMED_OUTPUT_TOKENS = 4096
"""The length of an answer that nothing shows the length of."""
ASSUMED_FEE_USD = 0.001
"""For a call that names no model and has no price, such as a memory service's."""
FIRST_CALL_USD = 1.0
"""The most that a call reserves only because its model has had no bill yet."""
_FIRST_PROMPT_TOKENS = 8000  # room for what a gateway adds to a prompt, until a bill shows it
_LEAST_OUTPUT_TOKENS = 1024
_BYTES_PER_TOKEN = 2  # English has about 4, and Japanese or a table of figures about 3
_TOKENS_PER_ATTACHMENT = 2000
_MAY_HOLD_ATTACHMENTS_BYTES = 64 << 10
# Billed later, for work that the request does not hold.
_DEFERRED = re.compile(r"(/batches|/fine_tuning/jobs|:batchGenerateContent|/model-invocation-job)/?$")
# Keys and tool types by which a request has the provider fetch more. Inside a text, the quotes are escaped.
_FETCHES = re.compile(
    rb'"(?:file_?(?:[iI]d|[uU]r[il])|s3Location|data_?[sS]ources|web_search_options|search_parameters|mcp_servers'
    rb'|google_?[sS]earch\w*|url_?[cC]ontext|code_?[eE]xecution|file_?[sS]earch)"\s*:'
    rb'|"(?:image_|video_|document_)?url"\s*:\s*"https?:'
    rb'|"type"\s*:\s*"(?:web_search|web_fetch|x_search|file_search|code_interpreter|code_execution|mcp"'
    rb"|image_generation|item_reference)"
)


@dataclass(slots=True)
class Quote:
    """What is known of a call's cost before it is sent."""

    request: Request
    """It may lack its messages."""
    prompt_tokens: int = 0
    """On the high side."""
    price: Price | None = None
    fee_usd: float | None = None
    """For a call that is charged whole, unless its answer states a usage."""
    assumed_for: str | None = None
    """The service whose fee is `ASSUMED_FEE_USD`, for want of a price."""
    is_deferred: bool = False
    may_stand_for_more: bool = False
    """Most of its cost may lie in what the provider keeps or fetches, and its model has had no bill yet."""

    @property
    def is_priced(self) -> bool:
        return self.price is not None or self.fee_usd is not None


@dataclass(slots=True)
class _ModelCosts:
    """What one model's calls have cost so far."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    longest_output: int = 0
    highest_usd: float = 0.0


def may_be_billed(call: Call) -> bool:
    """Whether the request is a model's or a service's to do, unlike a list of models or a token count."""
    return not runs_no_model(call.method, call.path) or _library_of(call) is not None


def _library_of(call: Call) -> str | None:
    library = Recogniser(Rules()).request(call, Request()).library
    return library.name if library else None


@functools.lru_cache(maxsize=64)
def _settings(api: Api, path: str, body: bytes) -> Request:
    return parse_request(api, path, body)


def _without_messages(api: Api, call: Call, fields: dict[str, Raw]) -> Request:
    """Much quicker than reading the whole request, since a client's settings seldom change."""
    dialect = DIALECTS[api]
    kept = {
        key: raw for key, raw in fields.items() if key not in dialect.turns and key not in dialect.preamble
    }
    return _settings(api, call.path, msgspec.json.encode(kept | call.changes))


def _texts(request: Request) -> list[str]:
    return [
        text for it in request.messages for text in (it.text, *(call.arguments for call in it.tool_calls))
    ]


def _whole_request(call: Call) -> Request:
    api = classify(call.method, call.path)
    if api == "other":
        api = likely_api(call.path) or "generic"
    return parse_request(api, call.path, request_body(call), call.changes)


def _route(call: Call) -> str:
    return (call.upstream or "").partition("?")[0]


class Meter:
    """It learns from each call that it charges. `overrides` come before the prices that a call is given."""

    def __init__(self, overrides: Prices) -> None:
        self._overrides = overrides
        self._costs: dict[str | None, _ModelCosts] = {}
        self._running: dict[str, tuple[Quote, float]] = {}  # background responses, and what each was charged
        self._billed_by_tokens: set[str] = set()  # routes that have stated a usage which had no price

    def has_billed(self, model: str | None) -> bool:
        return model in self._costs

    def quote(self, call: Call, prices: Prices, size: int, fields: dict[str, Raw] | None = None) -> Quote:
        """`size` is the decoded request's length, and `fields` its top level if that is at hand."""
        api, tokens = classify(call.method, call.path), size // _BYTES_PER_TOKEN
        if api == "other":
            if call.method == "POST" and _DEFERRED.search(call.path.partition("?")[0]):
                return Quote(Request(), is_deferred=True)
            if not may_be_billed(call):
                return Quote(Request(), fee_usd=0.0)
        if api != "other" and fields is not None and size < _MAY_HOLD_ATTACHMENTS_BYTES:
            request = _without_messages(api, call, fields)
        else:
            request = _whole_request(call)
            if attachments := sum(message.attachments for message in request.messages):
                text_bytes = sum(len(text.encode(errors="replace")) for text in _texts(request))
                tokens = text_bytes // _BYTES_PER_TOKEN + attachments * _TOKENS_PER_ATTACHMENT
        model = request.model
        price = self._overrides.own(model) or prices.find(model, model, call.upstream, call.at)
        quote = Quote(request, tokens, price)
        if price and not self.has_billed(model):
            quote.may_stand_for_more = request.hidden_context or bool(_FETCHES.search(request_body(call)))
        if api == "other":
            library, host = _library_of(call), call.host or urlsplit(call.upstream or "").netloc
            if library or not model:
                if fee := self._overrides.of_service(library, host) or prices.of_service(library, host):
                    quote.fee_usd = fee.tiers[0].per_call
                elif _route(call) not in self._billed_by_tokens:
                    quote.fee_usd, quote.assumed_for = ASSUMED_FEE_USD, library or host
        return quote

    def reservation(self, quote: Quote) -> float:
        """More than the call should cost. Only a first bill shows what a gateway adds to a prompt."""
        most = self._most(quote)
        if quote.fee_usd is not None or quote.request.model in self._costs:
            return most
        return max(most, min(_cost(quote, _FIRST_PROMPT_TOKENS, 0), FIRST_CALL_USD))

    def _most(self, quote: Quote) -> float:
        """By the request and the bills so far. A high limit on output says little, so answers count too."""
        earlier = self._costs.get(quote.request.model)
        if quote.fee_usd is not None and not (quote.fee_usd and earlier):
            return quote.fee_usd
        output = max(2 * earlier.longest_output, _LEAST_OUTPUT_TOKENS) if earlier else ASSUMED_OUTPUT_TOKENS
        return max(_cost(quote, quote.prompt_tokens, output), earlier.highest_usd if earlier else 0.0)

    def likely_cost(self, quote: Quote, call: Call) -> float:
        """Its prompt, roughly counted, and the model's mean output. This reads the whole request."""
        if quote.fee_usd is not None:
            return quote.fee_usd
        earlier = self._costs.get(quote.request.model)
        prompt = sum(map(rough_count, _texts(_whole_request(call))))
        return _cost(quote, prompt, earlier.output_tokens // earlier.calls if earlier else 0)

    def usual_cost(self, quote: Quote) -> float:
        """That of the model's mean call, else the most: for a call whose end is never seen."""
        earlier = self._costs.get(quote.request.model)
        if earlier is None or quote.fee_usd is not None:
            return self._most(quote)
        return _cost(quote, earlier.input_tokens // earlier.calls, earlier.output_tokens // earlier.calls)

    def charge(self, call: Call, prices: Prices, quote: Quote | None = None) -> float:
        """In USD. It is negative where a background response turns out to cost less than was charged."""
        if call.method == "GET" and self._running and (correction := self._correction(call)) is not None:
            return correction
        quote = quote or self.quote(call, prices, len(request_body(call)))
        reading = read_bill(call, quote.request)
        if reading.usage is None:
            return self._estimate(call, reading, quote) if reading.billable or may_have_run(call) else 0.0
        model = quote.request.model
        price = self._overrides.own(reading.model, model) or price_of(call, reading, prices) or quote.price
        if price is None:
            if quote.assumed_for:
                self._billed_by_tokens.add(_route(call))
            return reading.usage.billed_usd or quote.fee_usd or 0.0
        steps = steps_of(call, reading, price, prices, self._overrides)
        # A step with no price is charged at that of the call's own model.
        priced = [step if step.price else step._replace(price=price) for step in steps]
        return self._learn(model, reading.usage, cost_of(call, priced, price, tool_fees(call, reading)).usd)

    def _learn(self, model: str | None, usage: Usage, cost: float) -> float:
        earlier = self._costs.get(model) or self._costs.setdefault(model, _ModelCosts())
        earlier.calls += 1
        earlier.input_tokens += usage.input_tokens
        earlier.output_tokens += usage.output_tokens
        earlier.longest_output = max(earlier.longest_output, usage.output_tokens)
        earlier.highest_usd = max(earlier.highest_usd, cost)
        return cost

    def _estimate(self, call: Call, reading: ParsedCall, quote: Quote) -> float:
        """For a call that may have run, and whose tokens cannot be read."""
        if quote.fee_usd is not None:
            return quote.fee_usd
        if call.fault or reading.response.outcome != "ok":
            return self.likely_cost(quote, call)
        cost = self._most(quote)
        if reading.api == "responses" and reading.response.id:
            self._running[reading.response.id] = quote, cost
        return cost

    def _correction(self, call: Call) -> float | None:
        """A poll that finds a background response finished replaces its estimate."""
        name = call.path.partition("?")[0].rpartition("/")[2]
        if name not in self._running:
            return None
        quote, charged = self._running[name]
        response = parse_response("responses", call.status, None, response_body(call))
        if not (response.usage and response.usage.input_tokens and quote.price):
            return None
        del self._running[name]
        return self._learn(quote.request.model, response.usage, quote.price.cost(response.usage)) - charged


def _cost(quote: Quote, prompt_tokens: int, output_tokens: int) -> float:
    """With the output cut to the request's own limit."""
    if quote.price is None:
        return quote.fee_usd or 0.0
    choices, limit = quote.request.params.get("n"), quote.request.max_output_tokens
    count = min(max(choices, 1), 128) if isinstance(choices, int) else 1
    output = min(output_tokens, limit or output_tokens) * count
    return quote.price.plain_cost(prompt_tokens, output)
