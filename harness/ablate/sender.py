"""Sending an ablation's requests, and finding those that were answered before."""

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from yarl import URL

from memtoll.harness.ablate.asking import DIGEST_FACTOR, Ask, RequestKey, in_words, reply_of, verdict_of
from memtoll.harness.batch import answered_calls, send_batch
from memtoll.harness.ownwork.agents.gateway import CallFailed, Gateway, sdk_errors
from memtoll.proxy import tags
from memtoll.proxy.common.errors import InputError, Notice
from memtoll.proxy.common.secrets import public_url
from memtoll.proxy.rules.purposes import JUDGE
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.refusal import print_notice
from memtoll.proxy.store.records import Call
from memtoll.proxy.wire.apis import VERSION_HEADERS

RUN = "ablation"
_BEARER = "Authorization"
_KEYS = {
    "anthropic": (("ANTHROPIC_API_KEY", "x-api-key"), ("ANTHROPIC_AUTH_TOKEN", _BEARER)),
    "gemini": (("GEMINI_API_KEY", "x-goog-api-key"), ("GOOGLE_API_KEY", "x-goog-api-key")),
    "bedrock": (("AWS_BEARER_TOKEN_BEDROCK", _BEARER),),
    "ollama": (("OLLAMA_API_KEY", _BEARER),),
}
_OPENAI_KEYS = (("OPENAI_API_KEY", _BEARER),)
_HOST_KEYS = {
    ".azure.com": ("AZURE_OPENAI_API_KEY", "api-key"),
    "openrouter.ai": ("OPENROUTER_API_KEY", _BEARER),
}


class Target(NamedTuple):
    """Where a request goes, and the environment variable and the header of its key."""

    url: URL
    key_variable: str
    key_header: str

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()


class Sender:
    """`config.upstream`, if set, takes the place of each call's recorded address."""

    def __init__(self, config: ProxyConfig, workers: int) -> None:
        self.progress: Callable[[int, int, Budget], None] = lambda done, total, budget: None
        self.notify: Callable[[Notice], None] = print_notice
        self.config = replace(config, run=RUN)
        self.stopped: Notice | None = None
        """Once this is set, nothing more is sent."""
        self.failures: dict[RequestKey, CallFailed] = {}
        self._workers = workers
        self._asked: dict[RequestKey, None] = {}
        self._read_tape()

    def _read_tape(self) -> None:
        """The first answer stands, so a resume sees what the run before it saw."""
        self._answered: dict[RequestKey, Call] = {}
        self._without_verdict: dict[RequestKey, list[Call]] = {}
        for call in answered_calls(self.config.store, RUN):
            if call.purpose == JUDGE and verdict_of(call) is None:
                self._without_verdict.setdefault(RequestKey.of(call), []).append(call)
            else:
                self._answered.setdefault(RequestKey.of(call), call)

    def offline(self) -> "Sender":
        """A copy that has the same answers, and sends nothing."""
        other = copy.copy(self)
        other.stopped, other._asked = Notice("Nothing is sent.", code="dry_run"), {}
        return other

    @property
    def used(self) -> list[Call]:
        """The calls made for all that was asked, in the order of asking: replies with no verdict too."""
        calls = ((*self._without_verdict.get(key, ()), self._answered.get(key)) for key in self._asked)
        return [call for each in calls for call in each if call]

    @property
    def is_finished(self) -> bool:
        """A request that was itself at fault would fail again, so it is missing for good."""
        is_lost = all(failure.this_task_only for failure in self.failures.values())
        return is_lost and bool(self.used) and not self.stopped

    def known(self, ask: Ask) -> Call | None:
        return self._answered.get(ask.key)

    def unanswered(self, asks: Iterable[Ask]) -> list[Ask]:
        return list({ask.key: ask for ask in asks if ask.key not in self._answered}.values())

    def answers(self, asks: Sequence[Ask]) -> list[Call | None]:
        """None for a request that failed or was not sent."""
        new = [ask for ask in self.unanswered(asks) if ask.key not in self.failures]
        if new and not self.stopped:
            self._send_all(new)
        self._asked |= dict.fromkeys(ask.key for ask in asks)
        return list(map(self.known, asks))

    def target(self, ask: Ask) -> Target:
        address = self.config.upstream or ask.at(ask.recorded.call.upstream or "")
        url = URL(address, encoded=True)
        if not url.host:
            raise InputError("The run does not say where its calls went. Name it.", settings=("upstream",))
        keys = [key for host, key in _HOST_KEYS.items() if url.host.endswith(host)]
        keys += _KEYS.get(ask.api, _OPENAI_KEYS)
        for route in reversed(ask.recorded.rules.route):
            if route.key_env and (route.to is None or URL(route.to).host == url.host):
                keys.insert(0, (route.key_env, keys[0][1]))
        targets = [Target(url, *key) for key in keys]
        return next((target for target in targets if target.key), targets[0])

    def destinations(self, asks: Iterable[Ask]) -> list[str]:
        """Each address and its key, in words."""
        targets = dict.fromkeys(map(self.target, asks))
        described = (
            f"{public_url(target.url)}, with "
            + (
                f"the key in {target.key_variable}"
                if target.key
                else f"no key ({target.key_variable} is unset)"
            )
            for target in targets
        )
        return list(dict.fromkeys(described))

    def _send_all(self, asks: Sequence[Ask]) -> None:
        urls = () if self.config.upstream else {self.target(ask).url for ask in asks}
        config = replace(self.config, captures={f"{url.host_subcomponent}:{url.port}": None for url in urls})
        batch = send_batch(
            config, asks, self._send, workers=self._workers, progress=self.progress, notify=self.notify
        )
        self.stopped = batch.stopped
        self._read_tape()
        self.failures |= {asks[position].key: failure for position, failure in batch.failures.items()}
        broken = (asks[position].key for position in batch.results)
        self.failures |= {key: self._why_unusable(key) for key in broken if key not in self._answered}

    def _why_unusable(self, key: RequestKey) -> CallFailed:
        if replies := self._without_verdict.get(key):
            return CallFailed(f"The judge's reply held no verdict: {in_words(reply_of(replies[-1]))[:100]!r}")
        return CallFailed("The answer broke off, or is not in the API's form.")

    def _send(self, gateway: Gateway, ask: Ask) -> None:
        """The SDK is only a client with retries here. The answer is read from the tape, in any API."""
        import openai

        if gateway.stop.is_set():
            raise CallFailed("The ablation was stopped.")
        recorded, target = ask.recorded, self.target(ask)
        headers: dict[str, str | openai.Omit] = {_BEARER: openai.Omit()}
        headers |= {name: value for name, value in recorded.call.request_headers if name in VERSION_HEADERS}
        factors = {DIGEST_FACTOR: ask.key.digest}
        if earlier := self._without_verdict.get(ask.key):  # under the same tags, those would be replayed
            factors["attempt"] = str(len(earlier) + 1)
        headers |= tags.headers(
            purpose=ask.purpose,
            task=recorded.task,
            owner=recorded.owner,
            arm=ask.arm,
            trial=ask.trial,
            factors=factors,
        )
        if target.key:
            headers[target.key_header] = (
                f"Bearer {target.key}" if target.key_header == _BEARER else target.key
            )
        path = ask.at(recorded.call.path)
        if not self.config.upstream:
            headers["X-Memtoll-Host"], path = str(target.url.origin()), target.url.raw_path_qs
        with sdk_errors(ask.purpose):
            gateway.client.post(
                gateway.proxy_url + path, cast_to=bytes, body=ask.body(), options={"headers": headers}
            )
