"""A segment's calls as rows, under its run's rules and prices."""

import functools
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from memtoll.analyzer.db.sync.insert import Row
from memtoll.analyzer.db.sync.prompts import MessageSize, PromptSplitter
from memtoll.analyzer.db.sync.rows import call_row, removed_message, step_row
from memtoll.proxy.accounting.call import ParsedCall, may_have_run, price_of, read_call
from memtoll.proxy.accounting.cost import steps_of, tool_fees
from memtoll.proxy.accounting.price import Price
from memtoll.proxy.accounting.recognise import MemoryTurn, Recognised, Recogniser
from memtoll.proxy.accounting.service import Service, service_of
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.store.records import Call, Retag, RunStart
from memtoll.proxy.wire.apis import makes_cache
from memtoll.proxy.wire.types import Message

# A study's many segments share these.
_rules = functools.lru_cache(maxsize=16)(parse_rules)
_prices = functools.lru_cache(maxsize=16)(Prices.loads)


class CallReader:
    def __init__(
        self,
        start: RunStart,
        later: Retag | None,
        keep_message: Callable[[Message], int],
        keep_price: Callable[[Price], int],
    ) -> None:
        """`keep_message` stores a message and gives its tokens, and `keep_price` a price and gives its id."""
        self.rules = _rules((later.rules if later else ()) + start.rules)
        self._keep_message, self._keep_price = keep_message, keep_price
        self._run = start.run
        self._without_memory = start.without_memory
        self._prices = _prices(start.prices)
        self._recogniser = Recogniser(self.rules, _rules(later.rules) if later else None)
        self._splitter = PromptSplitter(self.rules.truncation_markers, keep_message)

    @property
    def needs_earlier_calls(self) -> bool:
        """Whether what is memory in the next call may depend on those before it."""
        return bool(self.rules.memory_tool or self._recogniser.versions)

    def follow(self, call: Call) -> None:
        """In place of `rows`, for a call whose row is made elsewhere."""
        self._recognise(call, read_call(call))

    def rows(self, calls: Sequence[Call]) -> list[Row]:
        """In the order of the tape. Each step takes all the calls, which keeps the CPU's cache warm."""
        readings = [read_call(call) for call in calls]
        recognised = [self._recognise(*each) for each in zip(calls, readings, strict=True)]
        sizes = [self._keep_messages(*each) for each in zip(calls, readings, strict=True)]
        return [
            self._row(call, reading, size, *found)
            for call, reading, size, found in zip(calls, readings, sizes, recognised, strict=True)
        ]

    def _recognise(self, call: Call, reading: ParsedCall) -> tuple[Recognised, MemoryTurn | None]:
        found = self._recogniser.request(call, reading.request)
        return found, self._recogniser.response(call, reading, found)

    def _keep_messages(self, call: Call, reading: ParsedCall) -> list[MessageSize]:
        sizes = self._splitter.measure(reading.request)
        if call.removed:
            self._keep_message(removed_message(call.removed))
        if reading.response.reply:
            self._keep_message(reading.response.reply)
        return sizes

    def _row(
        self,
        call: Call,
        reading: ParsedCall,
        sizes: list[MessageSize],
        found: Recognised,
        turn: MemoryTurn | None,
    ) -> Row:
        request, usage = reading.request, reading.usage
        if (found.task, found.owner) != (call.task, call.owner):
            call = replace(call, task=found.task, owner=found.owner)
        library = turn.library if turn else found.library
        use = turn.use if turn else None
        if found.is_memory:
            use = "read" if found.purpose.name == "retrieval" else "write"
        is_handed_over = found.is_memory and use == "write" and not found.is_background
        row = call_row(call, reading)
        row |= {
            "purpose": found.purpose.name,
            "purpose_source": found.purpose.source,
            "is_memory": found.is_memory,
            "library": library and library.name,
            "is_memory_turn": turn is not None,
            "is_service": False,
            "is_background": found.is_background,
            "worker": call.observed.worker if call.observed and is_handed_over else None,
            "memory_use": use,
            "without_memory": self._without_memory,
        }
        row |= self._splitter.split(request, sizes, found.parts, usage.input_tokens if usage else None)
        if not found.are_parts_known:
            row["injected_tokens"] = None
        if found.parts.spans and not found.is_memory:  # memory's own prompts only quote it
            row["injected_spans"] = [[at, *span] for at, spans in found.parts.spans.items() for span in spans]
        if call.removed:
            row["removed_id"] = removed_message(call.removed).id
        if usage:
            row |= self._price_columns(call, reading)
        service = service_of(call, reading, found)
        return row | self._service_columns(call, service) if service else row

    def _price_columns(self, call: Call, reading: ParsedCall) -> Row:
        keep, price = self._keep_price, price_of(call, reading, self._prices)
        steps = steps_of(call, reading, price, self._prices)
        rows = [step_row(step, keep(step.price) if step.price else None) for step in steps if len(steps) > 1]
        tools = tool_fees(call, reading)
        return {
            "tool_fees_usd": tools.usd or None,
            "lacks_tool_fee": tools.is_lower_bound,
            "price_id": price and keep(price),
            "steps": rows or None,
            "makes_cache": reading.api == "gemini" and makes_cache(call.path),
        }

    def _service_columns(self, call: Call, service: Service) -> Row:
        price = self._prices.of_service(*service)
        return {
            "is_service": True,
            "model": service.name,
            "request_model": service.host,
            "billable": may_have_run(call),
            "usage_source": "reported",
            "input_tokens": 0,
            "output_tokens": 0,
            "price_id": price and self._keep_price(price),
        }

    def library_rows(self) -> Iterator[Row]:
        for library, version in self._recogniser.versions.items():
            is_tested = version in library.tested
            yield {"run": self._run, "name": library.name, "version": version, "is_tested": is_tested}
