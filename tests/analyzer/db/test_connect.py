import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import pytest

from memtoll.analyzer.db.connect import connect, sync
from memtoll.analyzer.db.saved_rows import open_rows, save_rows
from memtoll.analyzer.db.scope import narrow
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.store.records import Outcome, Retag, RunStart
from memtoll.proxy.store.writer import Tape, add_to_run
from memtoll.proxy.wire.types import Usage
from tests.support.tapes import chat_call, record, score


def ask(store, query, **options):
    with connect(store, **options) as db:
        return db.sql(query).fetchall()


def count(store):
    return ask(store, "SELECT count(*), count(DISTINCT call_id) FROM calls")[0]


@contextmanager
def python(code, *arguments):
    """Another program, from the time it prints a line until it is killed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def test_a_growing_segment_is_read_once(store):
    with Tape(store, RunStart(run="r")) as tape:
        for number in (1, 2):
            tape.append(chat_call("r"))
            assert count(store) == (number, number)
        assert ask(store, "SELECT state FROM segments") == [("recording",)]
    assert ask(store, "SELECT state, records, (SELECT count(*) FROM messages) FROM segments") == [
        ("closed", 3, 2)
    ]


def test_a_sync_with_nothing_new_does_not_read_the_tape_but_check_does(store, memtoll):
    record(store, "r", [{}] * 3)
    sync(store)
    (segment,) = store.segments()
    segment.path.write_bytes(bytes(segment.size))
    os.utime(segment.path, ns=(0, segment.modified_ns))
    assert count(store) == (3, 3)
    assert "is damaged" in memtoll("check", status=1).stdout
    assert ask(store, "SELECT state FROM segments") == [("damaged",)]


@pytest.mark.parametrize("read_only", [True, False])
def test_analysis_is_current_while_another_program_holds_the_database(store, read_only):
    record(store, "r", [{}])
    sync(store)
    hold = f"import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only={read_only})\n"
    hold += "print(1, flush=True); input()"
    with python(hold, store.database):
        record(store, "s", [{}])
        assert not sync(store)
        assert count(store) == (2, 2)
    assert not list(store.root.glob("private*"))


def test_analysis_is_current_while_this_program_holds_the_database(store):
    record(store, "r", [{}])
    with connect(store) as earlier:
        record(store, "s", [{}])
        assert count(store) == (2, 2)
        assert earlier.sql("SELECT count(*) FROM calls").fetchall() == [(1,)]


def test_the_database_opens_in_a_plain_client(store):
    record(store, "r", [{"prompt": "a question", "reply": "an answer", "factors": {"k": "3"}}])
    sync(store)
    with duckdb.connect(store.database) as db:
        query = """SELECT factors->>'k', m.text, r.text
            FROM calls JOIN call_messages m USING (call_id) JOIN responses r USING (call_id)"""
        assert db.sql(query).fetchall() == [("3", "a question", "an answer")]


def test_a_sync_killed_between_batches_neither_loses_nor_repeats_a_call(store):
    for run in "abcd":
        record(store, run, [{"prompt": run}] * 5)
    stall = """
import sys
from memtoll.analyzer.db.connect import sync
from memtoll.analyzer.db.sync import insert, update
from memtoll.proxy.store import Store
update._BATCH_ROWS, really_insert, inserted = 1, insert.TableWriter.insert, []
def insert_then_stall(writer, db, rows):
    really_insert(writer, db, rows)
    inserted.append(writer._table)
    if inserted.count("tape_calls") == 3:
        print(1, flush=True)
        input()
insert.TableWriter.insert = insert_then_stall
sync(Store.at(sys.argv[1]))
"""
    with python(stall, store.root):
        pass
    assert count(store) == (20, 20)
    assert ask(store, "SELECT count(*) FROM messages") == [(5,)]


@pytest.mark.parametrize("wreck", [b"", b"not a database" * 1000, None])
def test_a_wrecked_or_deleted_database_is_made_again(store, wreck):
    record(store, "r", [{}])
    sync(store)
    store.database.unlink() if wreck is None else store.database.write_bytes(wreck)
    assert count(store) == (1, 1)


def test_damage_costs_only_the_rest_of_its_segment_and_queries_say_so(store, memtoll):
    record(store, "hurt", [{"prompt": os.urandom(500).hex()} for _ in range(10)])
    record(store, "whole", [{}] * 3)
    sync(store)
    (segment,) = store.segments("hurt")
    segment.path.write_bytes(segment.path.read_bytes()[: segment.size // 2])
    result = memtoll("sql", "SELECT run, count(*) AS n FROM calls GROUP BY 1 ORDER BY 1", "--format", "json")
    assert json.loads(result.stdout) == [{"run": "hurt", "n": 4}, {"run": "whole", "n": 3}]
    assert "of run hurt is damaged" in result.stderr


def test_a_removed_segment_takes_its_prompts_with_it(store):
    record(store, "r", [{"prompt": "secret"}])
    record(store, "s", [{"prompt": "public"}])
    sync(store)
    store.segments("r")[0].path.unlink()
    assert ask(store, "SELECT text FROM messages WHERE role = 'user'") == [("public",)]


def test_rules_given_later_retag_a_run_but_never_a_callers_own_tag(store):
    record(store, "r", [{"prompt": "Reflect."}, {"prompt": "Reflect.", "purpose": "task"}, {"prompt": "Go."}])
    purposes = "SELECT list(purpose ORDER BY started_at), count(*) FILTER (is_memory) FROM calls"
    assert ask(store, purposes) == [(["untagged", "task", "untagged"], 0)]
    rules = 'memory_purposes = ["musing"]\n[[purpose]]\nname = "musing"\nprompt = "Reflect"'
    add_to_run(store, Retag(run="r", rules=(rules,)))
    assert ask(store, purposes) == [(["musing", "task", "untagged"], 1)]
    sync(store, rebuild=True)
    assert ask(store, purposes) == [(["musing", "task", "untagged"], 1)]


def test_a_prompts_parts_sum_to_its_reported_input(store):
    rules = 'truncation_markers = ["[CUT"]\n[[injected]]\nstart = "<memory>"\nend = "</memory>"'
    words = "word " * 200
    messages = [
        {"role": "system", "content": words},
        {"role": "user", "content": f"{words}<memory>{words}{words}</memory> [CUT]"},
        {"role": "tool", "tool_call_id": "1", "content": words},
    ]
    record(store, "rules", [{"messages": messages, "usage": (1001, 1)}], rules=(rules,))
    record(store, "without", [{"messages": messages, "usage": (1001, 1)}])
    marked, plain = ask(
        store,
        """SELECT instruction_tokens, tool_definition_tokens, history_tokens, tool_result_tokens,
        injected_tokens, context_truncated FROM calls ORDER BY run""",
    )
    assert marked[:5] == pytest.approx((200, 0, 200, 200, 400), abs=8)
    assert (sum(marked[:5]), marked[5]) == (1001, True)
    assert (sum(plain[:4]), *plain[4:]) == (1001, None, None)


def test_sql_prices_each_call_as_the_spend_cap_does(store):
    rng = random.Random(1)
    calls = []
    for prompt in [0, 199_999, 200_000, 200_001, *(rng.randrange(400_000) for _ in range(40))]:
        details = {
            "cached_tokens": rng.randrange(prompt + 9),
            "cache_write_tokens": rng.randrange(prompt + 9),
        }
        usage = {"prompt_tokens": prompt, "completion_tokens": 50, "prompt_tokens_details": details}
        calls.append({"answer": {"usage": usage}})
    rates = {"input": 1, "output": 2, "cache_read": 0.1, "cache_write": 1.25}
    long = {"above_tokens": 200_000, "input": 3, "output": 5, "cache_read": 0.3, "cache_write": 4}
    prices = Prices.from_table({"m": {**rates, "per_call": 0.01, "tiers": [long]}}, "prices")
    record(store, "r", calls, prices=prices.dumps())
    price = prices.find("m")
    assert len(price.tiers) == 2
    columns = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
    for cost, *tokens in ask(store, f"SELECT cost_usd, {', '.join(columns)} FROM calls"):
        assert cost == pytest.approx(price.cost(Usage(**dict(zip(columns, tokens, strict=True)))))


def test_a_price_at_report_time_overrides_the_runs_own_for_that_analysis_only(store):
    record(store, "r", [{}], prices=Prices.from_options("1,0", None).dumps())
    assert ask(store, "SELECT cost_usd FROM calls", prices=Prices.from_options("2,0", None)) == [(0.0002,)]
    assert ask(store, "SELECT cost_usd FROM calls") == [(0.0001,)]


def test_saved_rows_give_the_same_figures_and_hold_no_text(store, tmp_path):
    record(store, "r", [{"task": "t", "prompt": "SECRET", "reply": "SECRET", "model": "gpt-4o"}], arm="a")
    fields = {"x": {"reason": "wrong", "trace": None, "quote": "SECRET"}}
    detail = {"output": "SECRET", "a_later_key": ["SECRET"], "fields": fields}
    score(store, "r", "a", [Outcome(task="t", score=1, detail=detail)])
    record(store, "other", [{}], arm="b")
    with connect(store, runs=["r"]) as db:
        save_rows(db, tmp_path / "rows [1]")
        figures = db.sql("FROM cells").fetchall()
    shutil.rmtree(store.root)
    with open_rows(tmp_path / "rows [1]") as db:
        assert db.sql("FROM cells").fetchall() == figures
        assert "SECRET" not in str(
            [db.sql(f"FROM {view}").fetchall() for view in ("calls", "outcomes", "messages")]
        )
        assert db.sql("SELECT detail->>'$.fields.x.reason' FROM episodes").fetchall() == [("wrong",)]


def test_an_empty_store_and_an_unknown_run_say_what_to_do(store):
    with pytest.raises(InputError, match="holds nothing yet"):
        count(store)
    assert not store.root.exists()
    record(store, "baseline", [{}])
    with pytest.raises(InputError, match="Did you mean 'baseline'"):
        ask(store, "SELECT 1", runs=["basline"])


def test_narrowing_to_some_tasks_keeps_calls_with_no_task(store):
    record(store, "r", [{"task": "t"}, {"task": "u"}, {}], arm="a")
    score(store, "r", "a", {"t": 1, "u": 0})
    with connect(store) as db:
        narrow(db, None, None, tasks=["t"])
        assert db.sql("SELECT calls, episodes, mean_score FROM cells").fetchall() == [(2, 1, 1)]
