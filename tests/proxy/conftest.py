import socket
import threading
from contextlib import contextmanager

import pytest

from memtoll.proxy.common.errors import as_flag
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from tests.support.upstream import Upstream


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def other_upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def dead_url():
    """A port of our own where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


@pytest.fixture
def release():
    """An event for a scripted upstream to wait on. It is set at the end in any case."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def notices():
    return []


@pytest.fixture
def start(store, upstream, notices):
    """Start a proxy for `upstream`, unless it replays. `rules` is TOML text."""

    @contextmanager
    def started(*, store=store, rules=None, budget=None, coupler=None, **settings):
        defaults = {} if "replay" in settings else {"upstream": upstream.base_url}
        if rules is not None:
            settings["rules"] = parse_rules([rules])
        config = ProxyConfig(store, **(defaults | settings))
        with start_proxy(
            config, budget, coupler, notify=lambda notice: notices.append(notice.worded(as_flag))
        ) as running:
            yield running

    return started


@pytest.fixture
def proxy(start):
    with start(run="r") as running:
        yield running
