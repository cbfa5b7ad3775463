"""The cap belongs to the store: it holds across proxies, kills, damage and `forget`."""

import os
import shutil

import pytest
from click.testing import CliRunner

from memtoll.harness.cli import main
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.server import spending
from memtoll.proxy.store import Store
from tests.support.proxying import begin, eventually, finish, prompt, send

PRICES = Prices.from_options("1000,10000", None)
CALL_USD = 0.2  # the upstream's 100 tokens in and 10 out
ASKED = prompt("word " * 100, max_tokens=10)
CAPPED = {"run": "r", "max_spend": 5.5 * CALL_USD, "prices": PRICES}


def spend_it_all(proxy):
    while send(proxy, ASKED | {"user": os.urandom(20).hex()}).status == 200:
        pass


def flip_a_bit(store):
    (path,) = store.tape.iterdir()
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def forget(store):
    assert CliRunner().invoke(main, ["forget", "-y", "r", "--store", str(store.root)]).exit_code == 0


@pytest.mark.parametrize("mishap", [flip_a_bit, forget])
def test_what_the_tape_has_lost_is_not_spent_again(start, upstream, store, notices, mishap):
    with start(**CAPPED) as proxy:
        spend_it_all(proxy)
    mishap(store)
    with start(**CAPPED) as proxy:
        spend_it_all(proxy)
    assert len(upstream.requests) == 5
    assert any("for calls that are not on the tape" in notice for notice in notices)


def test_a_lost_ledger_is_made_up_for_by_the_tape(start, upstream, store):
    for _ in range(2):
        with start(**CAPPED) as proxy:
            spend_it_all(proxy)
        shutil.rmtree(store.root / "spend")
    assert len(upstream.requests) == 5


def test_two_proxies_on_one_run_share_its_cap(start, upstream):
    with start(**CAPPED) as one, start(**CAPPED) as other:
        found = [finish(each).status for each in [begin(proxy, ASKED) for proxy in [one, other] * 8]]
    assert found.count(200) == len(upstream.requests) == 5


def test_a_call_in_flight_at_a_kill_still_counts(start, upstream, store, tmp_path, release):
    with start(**CAPPED) as proxy:
        send(proxy, ASKED)
        upstream.answer = lambda request: release.wait(60) and "late"
        connection = begin(proxy, ASKED)
        upstream.wait_for(2)
        as_killed = Store(shutil.copytree(store.root, tmp_path / "killed"))  # a copy holds no locks
        release.set()
        finish(connection)
    with start(store=as_killed, **CAPPED) as proxy:
        spend_it_all(proxy)
    assert len(upstream.requests) == 5


def test_the_tape_is_listed_once_however_many_runs_the_clients_name(start, monkeypatch):
    listings, read_runs = [], spending.read_runs
    monkeypatch.setattr(spending, "read_runs", lambda *a, **k: listings.append(a) or read_runs(*a, **k))
    with start(max_spend=100, prices=PRICES) as proxy:
        assert {send(proxy, ASKED, run=f"r{number}").status for number in range(10)} == {200}
        eventually(lambda: proxy.budget.spent_usd == pytest.approx(10 * CALL_USD))
    assert len(listings) == 1
