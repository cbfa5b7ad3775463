"""What a proxy is asked to do."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError, Spelling, as_flag
from memtoll.proxy.common.urls import is_loopback, parse_base_url, parse_host
from memtoll.proxy.rules import Rules
from memtoll.proxy.server.tag_parser import check_cell, check_tag
from memtoll.proxy.store import Store

MIB = 1 << 20
_TOKEN = re.compile(r"[A-Za-z0-9_.~+=-]{16,256}")  # it must fit in a base URL as it is


@dataclass(frozen=True)
class ProxyConfig:
    """A replay takes whatever is left unset here from the run that it replays."""

    store: Store
    upstream: str | None = field(default=None, repr=False)
    run: str | None = None
    arm: str | None = None
    factors: Mapping[str, str] = field(default_factory=dict)
    trial: int | None = None
    rules: Rules = field(default_factory=Rules)
    prices: Prices = field(default_factory=Prices)
    captures: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """Each `host` or `host:port` to capture, and the base URL for its calls. None is the host itself."""
    replay: str | None = None
    on_miss: Literal["error", "record"] = "error"
    max_spend: float | None = None
    without_memory: bool = False
    builds: bool = False
    uses: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)

    host: str = "127.0.0.1"
    port: int = 0
    token: str | None = field(default=None, repr=False)
    """What every caller must present. It is required beyond loopback."""
    ask_usage: bool = True
    max_body_bytes: int = 64 * MIB
    """For a request and for a response, as sent and as decoded."""
    timeout_s: float = 1800.0
    """How long an upstream may be silent, a client may not read, or a call may outlive its client."""
    drain_s: float = 20.0
    """How long calls in flight may take to finish when the proxy stops."""
    spell_setting: Spelling = field(default=as_flag, repr=False, compare=False)
    """How a refusal names a setting to the client: as a flag, or as a plan's key."""

    def __post_init__(self) -> None:
        if self.upstream is not None:
            parse_base_url(self.upstream, "The upstream", "upstream")
        for host, url in self.captures.items():
            parse_host(host)
            if url is not None:
                parse_base_url(url, f"The destination of {host}", "capture")
        if self.run is not None:
            check_tag("run", self.run)
        check_cell(self.arm, self.factors, self.trial)
        if self.on_miss == "record" and self.replay is None:
            raise InputError("Recording misses resumes a run. Name the run to resume.", settings=("replay",))
        if self.max_spend is not None and not 0 <= self.max_spend < math.inf:
            raise InputError(
                f"The spend cap is {self.max_spend}. Give an amount in USD, such as 5 or 0.50.",
                settings=("max_spend",),
            )
        if self.token is None and not is_loopback(self.host):
            raise InputError(
                f"Other machines can reach {self.host}, so the proxy needs a token. "
                "Put a long random one in MEMTOLL_TOKEN."
            )
        if self.token is not None and not _TOKEN.fullmatch(self.token):
            raise InputError(
                "MEMTOLL_TOKEN must be 16 to 256 random letters and digits. `openssl rand -hex 16` makes one."
            )

    @property
    def goes_upstream(self) -> bool:
        return self.replay is None or self.on_miss == "record"


def parse_captures(settings: Iterable[str]) -> dict[str, str | None]:
    captures: dict[str, str | None] = {}
    for setting in settings:
        host, equals, url = setting.partition("=")
        # People paste the URL that their runner calls.
        host = host.strip().lower().split("://")[-1].partition("/")[0].rpartition("@")[2]
        target = url.strip() if equals else None
        if captures.setdefault(host, target) != target:
            raise InputError(
                f"{host} is captured twice, with different destinations. Give one.", settings=("capture",)
            )
    return captures
