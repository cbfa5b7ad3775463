"""A call's steps: guard, tag, read, remove memory if asked; then replay, couple or forward; record; answer.

Invariants:
- No client has the end of an answer before the call is on the tape.
- Nothing goes upstream once a step has refused, and every refusal after the guard is recorded.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web
from msgspec.structs import replace
from yarl import URL

from memtoll.proxy.accounting.meter import ASSUMED_FEE_USD
from memtoll.proxy.common.errors import InputError, Notice
from memtoll.proxy.common.secret_fields import split_object
from memtoll.proxy.common.secrets import environment_keys, relayed_secrets, split_credentials
from memtoll.proxy.server.budget import Budget, Reservation
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.coupling import Coupler
from memtoll.proxy.server.http import access, intake
from memtoll.proxy.server.http.ablation import MemoryRemover
from memtoll.proxy.server.http.exchange import Exchange, has_left
from memtoll.proxy.server.http.forwarder import Forwarder, IncomingCall
from memtoll.proxy.server.http.masking import stored_request_headers, with_request
from memtoll.proxy.server.http.outgoing import route_changes
from memtoll.proxy.server.http.recorder import Recorder
from memtoll.proxy.server.http.responses import (
    BufferedResponse,
    copy_response,
    refusal_body,
    refusal_response,
)
from memtoll.proxy.server.http.router import Destination, Router
from memtoll.proxy.server.refusal import Notices, Refusal, own_fault
from memtoll.proxy.server.replay.copies import copy_of
from memtoll.proxy.server.replay.replayer import MISS_CODE, Replayer
from memtoll.proxy.server.tag_parser import Tags, presented_tokens, read_tags, split_target
from memtoll.proxy.store.records import Call, Origin
from memtoll.proxy.wire.apis import classify

HEALTH_PATH = "/_memtoll/health"
_JSON = (("content-type", "application/json"),)


def _stopping() -> Refusal:
    return Refusal(503, "stopping", "The proxy is stopping.")


def _dropped() -> Refusal:
    return Refusal(499, "dropped", "Its client gave up while the call was held, so it was not sent.")


@dataclass
class Handler:
    """Make and use it on the proxy's event loop."""

    config: ProxyConfig
    run: str
    router: Router
    recorder: Recorder
    replayer: Replayer | None
    coupler: Coupler | None
    budget: Budget | None
    notify: Notices

    def __post_init__(self) -> None:
        self._factors = dict(self.config.factors)
        self._own_credentials = self.router.credentials + (
            (("token", token),) if (token := self.config.token) else ()
        )
        self._environment_keys = environment_keys()
        self.forwarder = Forwarder(self.config, self.notify)
        self._remover = MemoryRemover(self.config.rules) if self.config.without_memory else None
        self.stopping = False
        self._assumed_fees: set[str] = set()
        self._arrived: dict[Reservation, asyncio.Future[Refusal | None]] = {}
        self._unsettled: list[tuple[Reservation, Call]] = []
        self._ended: list[tuple[Call, asyncio.Future[Refusal | None]]] = []

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        url_items, target = split_target(request.raw_path)
        path, in_query = split_credentials(target)
        if path.partition("?")[0] == HEALTH_PATH:
            if self.stopping:
                return refusal_response("other", _stopping())
            return BufferedResponse(body=b'{"status":"ok"}', headers=_JSON)
        api, headers = classify(request.method, path), intake.sort_headers(request)
        try:
            if self.config.token is not None:
                access.check_token(self.config.token, presented_tokens(url_items, headers.tags))
            elif self._own_credentials:
                access.check_not_a_web_page(request)
        except Refusal as refusal:  # not recorded: a stranger must not be able to fill the disk
            self.notify(f"Refused a call: {refusal.notice.text}")
            return refusal_response(api, refusal)
        secrets = relayed_secrets(
            (*headers.credentials, *in_query, *self._own_credentials), self._environment_keys
        )
        call = Call(
            run=self.run,
            arm=self.config.arm,
            factors=self._factors,
            trial=self.config.trial,
            method=request.method,
            path=secrets.scrub_text(path) if path.startswith("/") else "/",
            request_headers=stored_request_headers(tuple(headers.stored), secrets),
            status=0,
        )
        incoming = IncomingCall(request, api, headers, secrets, time.monotonic(), call)
        try:
            intake.check_target(request, target)
            tags, origin = self._tag(incoming, url_items)
            await self._read(incoming)
            return await self._answer(incoming, tags, origin, target)
        except Refusal as refusal:
            return self._refuse(incoming, refusal)

    def _tag(self, incoming: IncomingCall, url_items: list[str]) -> tuple[Tags, URL | None]:
        try:
            tags = read_tags(tuple(url_items), tuple(incoming.headers.tags))
        except InputError as error:
            raise Refusal(400, "bad_tag", f"Malformed tag. {error}") from error
        call, rules, secrets = incoming.call, self.config.rules, incoming.secrets
        incoming.call = replace(
            call,
            # A replay is one new run, also for a client that still names the recorded one.
            run=tags.run if tags.run and self.replayer is None else call.run,
            arm=tags.arm or call.arm,
            factors=call.factors | tags.factors if tags.factors else call.factors,
            trial=tags.trial or call.trial,
            task=tags.task or intake.id_in_headers(rules.task, incoming.request, secrets),
            owner=tags.owner or intake.id_in_headers(rules.owner, incoming.request, secrets),
            purpose=tags.purpose,
            site=tags.site,
            observed=intake.read_observed(incoming.headers, secrets),
        )
        if tags.host is None:
            return tags, None
        origin = self.router.captured(tags.host)
        incoming.call = replace(incoming.call, host=origin.host_port_subcomponent)
        return tags, origin

    async def _read(self, incoming: IncomingCall) -> None:
        request, limit = incoming.request, self.config.max_body_bytes
        incoming.body = await intake.read_body(request, limit)
        decoded = intake.decode_request(incoming.body, request.headers.get("Content-Encoding"), limit)
        fields = split_object(decoded)
        incoming.call, incoming.secrets = with_request(
            incoming.call, incoming.body, decoded, incoming.secrets, fields
        )
        if self._remover is not None:
            decoded, fields = self._remover.remove(incoming, decoded), None
        incoming.size = len(decoded)
        if self.config.goes_upstream and (incoming.api != "other" or self.config.rules.route):
            incoming.fields = fields or intake.top_level(decoded)

    def _require_open(self) -> None:
        self.recorder.require_working()
        if self.stopping:
            raise _stopping()

    async def _answer(
        self, incoming: IncomingCall, tags: Tags, origin: URL | None, target: str
    ) -> web.StreamResponse:
        self._require_open()
        if self.replayer is not None:
            if source := self.replayer.take(incoming.call, tags, target.partition("?")[2]):
                return self._copy(incoming, source, "replay")
            if not self.config.goes_upstream:
                raise await self.replayer.miss(incoming.call, tags)
        destination = self.router.find(origin, target, "anthropic-version" in incoming.request.headers)
        incoming.call = replace(
            incoming.call,
            upstream=incoming.secrets.scrub_text(destination.public_url),
            changes=route_changes(destination.route, incoming.api, incoming.fields),
        )
        return await self._forward_or_share(incoming, destination)

    async def _forward_or_share(self, incoming: IncomingCall, destination: Destination) -> web.StreamResponse:
        if self.coupler is None:
            exchange, _, refusal = await self._send(incoming, destination)
            return await exchange.finish(refusal)
        async with self.coupler.share(incoming.call) as shared:
            if has_left(incoming.request):
                if shared.call and shared.call.held_s:  # it waited behind a call that the cap held
                    incoming.call = replace(incoming.call, held_s=time.monotonic() - incoming.arrived_at)
                if incoming.call.held_s or not shared.call:
                    raise _dropped()
            if shared.call:
                return self._copy(incoming, shared.call, "coupled")
            exchange, shared.call, refusal = await self._send(incoming, destination)
        return await exchange.finish(refusal)

    async def _send(
        self, incoming: IncomingCall, destination: Destination
    ) -> tuple[Exchange, Call, Refusal | None]:
        """Forward a call under the cap, and record it. The refusal is the tape's, if that failed."""
        budget, start = self.budget, self.recorder.tape.start
        if budget is None:
            self._require_open()  # again, as the call may have waited
            exchange, call = await self.forwarder.forward(incoming, destination)
            return exchange, call, await self._record_soon(call)
        if not budget.includes(start, incoming.call.run):
            await asyncio.to_thread(budget.include, start, incoming.call.run)
        reservation = budget.reserve(start, incoming.call, self.config.prices, incoming.size, incoming.fields)
        try:
            if refusal := await self._admit_soon(budget, reservation):
                raise refusal
            if reservation.decided or not reservation.is_admitted:
                await self._hold(incoming, budget, reservation)
            self._require_open()
            if reservation.quote.assumed_for and budget.limit_usd is not None:
                self._state_assumed_fee(reservation.quote.assumed_for)
            exchange, call = await self.forwarder.forward(incoming, destination)
        except BaseException:
            budget.release(reservation)
            raise
        self._unsettled.append((reservation, call))
        return exchange, call, await self._record_soon(call)

    def _admit_soon(self, budget: Budget, reservation: Reservation) -> asyncio.Future[Refusal | None]:
        """Calls that arrive together share one write to the ledger."""
        loop = asyncio.get_running_loop()
        if not self._arrived:
            loop.call_soon(self._admit_arrived, budget)
        self._arrived[reservation] = answered = loop.create_future()
        return answered

    def _admit_arrived(self, budget: Budget) -> None:
        arrived, self._arrived = self._arrived, {}
        try:
            refusal = budget.admit(arrived)
        except Exception as error:  # it must not leave the calls waiting
            refusal = Refusal(500, "internal", f"{own_fault(error)} Please report it.")
        for answered in arrived.values():
            if not answered.cancelled():
                answered.set_result(refusal)

    async def _hold(self, incoming: IncomingCall, budget: Budget, reservation: Reservation) -> None:
        began = time.monotonic()
        try:
            await budget.wait(reservation, lambda: not (self.stopping or has_left(incoming.request)))
        finally:
            if reservation.decided:
                incoming.call = replace(incoming.call, held_s=time.monotonic() - began)
        if has_left(incoming.request):
            raise _dropped()

    def _state_assumed_fee(self, service: str) -> None:
        if service not in self._assumed_fees:
            self._assumed_fees.add(service)
            text = (
                f"Calls to {service} have no price, so the spend cap counts ${ASSUMED_FEE_USD:g} for each. "
                "To change that, give that name a `per_call` price."
            )
            self.notify(Notice(text, ("prices",)))

    def _record_soon(self, call: Call) -> asyncio.Future[Refusal | None]:
        """Calls that end together are written and charged in a row, which keeps the CPU's cache warm."""
        loop = asyncio.get_running_loop()
        if not self._ended:
            loop.call_soon(self._record_ended)
        self._ended.append((call, written := loop.create_future()))
        return written

    def _record_ended(self) -> None:
        ended, self._ended = self._ended, []
        for call, written in ended:
            with suppress(asyncio.InvalidStateError):  # its handler was cancelled, but the call was paid for
                try:
                    written.set_result(self._record(call))
                except Exception as error:  # a fault in one record must not strand the others
                    written.set_exception(error)
        if self.budget is not None:
            sent, self._unsettled = self._unsettled, []
            for fault in self.budget.settle(sent):
                self.notify(f"{own_fault(fault)} The call is charged its reservation. Please report it.")

    def _record(self, call: Call) -> Refusal | None:
        try:
            self.recorder.write(call)
        except Refusal as refusal:
            self.notify.halt(refusal.notice)
            return refusal
        if self._remover is not None:
            self._remover.learn(call)
        return None

    def _copy(self, incoming: IncomingCall, source: Call, origin: Origin) -> web.StreamResponse:
        if refusal := self._record(copy_of(source, incoming.call, origin)):
            return refusal_response(incoming.api, refusal)
        return copy_response(source, incoming.api, incoming.request.headers.get("Accept-Encoding", ""))

    def _refuse(self, incoming: IncomingCall, refusal: Refusal) -> web.StreamResponse:
        text, settings = incoming.secrets.scrub_text(refusal.notice.text, error=True), refusal.notice.settings
        refusal.spell_setting = self.config.spell_setting
        if refusal.halts:
            self.notify.halt(Notice(text, settings, refusal.code))
        elif refusal.code != MISS_CODE:
            self.notify(Notice(f"Refused a call: {text}", settings, refusal.code))
        call = replace(
            incoming.call,
            upstream=None,
            changes={},
            status=refusal.status,
            response_headers=_JSON,
            response=incoming.secrets.scrub(refusal_body(incoming.api, refusal), error=True),
            latency_s=time.monotonic() - incoming.arrived_at,
            client_left=has_left(incoming.request),
            origin="miss" if refusal.code == MISS_CODE else "refused",
        )
        with suppress(Refusal):  # while the tape fails, refusals must not pile up in memory
            self.recorder.require_working()
            self._record(call)
        return refusal_response(incoming.api, refusal)
