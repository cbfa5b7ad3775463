"""Every later release opens what an earlier one stored. The fixture was recorded from the stand-in model."""

import shutil
from pathlib import Path

import httpx
import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.maintenance.check import check_store
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from memtoll.proxy.tags import headers

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "store-1"


def test_a_store_of_format_1_opens_whole(store):
    shutil.copytree(FORMAT_1, store.root)
    checked = check_store(store)
    assert (checked.segments, checked.calls, checked.outcomes, checked.faults) == (8, 9, 6, [])
    with connect(store) as db:
        calls = "run, task, purpose, stream, input_tokens, output_tokens, round(cost_usd * 1e6)"
        assert db.sql(f"SELECT {calls} FROM calls ORDER BY started_at").fetchall() == [
            ("none-1", "007", "task", False, 3, 4, 11),
            ("none-1", "記憶", "task", True, 5, 4, 13),
            ("notes-1", "007", "task", False, 9, 4, 17),
            ("notes-1", "記憶", "task", True, 12, 4, 20),
            ("notes-1", "007", "reflection", False, 5, 4, 13),
            ("notes-again", "007", "task", False, 9, 4, 0),
            ("notes-again", "記憶", "task", True, 12, 4, 0),
            ("notes-again", "007", "reflection", False, 5, 4, 0),
            ("killed", "007", "task", False, 3, 4, 11),
        ]
        episodes = (
            "arm, task, score, error, attributes->>'group', metrics->>'progress', runner_task_input_tokens"
        )
        assert db.sql(f"SELECT {episodes} FROM episodes WHERE has_outcome ORDER BY ALL").fetchall() == [
            ("none", "007", 0, None, "a", "0.5", 9),
            ("none", "記憶", None, "crashed", None, None, None),
            ("notes", "007", 1, None, None, None, None),
            ("notes", "記憶", 1, None, None, None, None),
        ]
        assert db.sql("SELECT run FROM segments WHERE state = 'interrupted'").fetchall() == [("killed",)]


@pytest.mark.parametrize("day", [1, 2])
def test_a_run_of_format_1_replays_under_its_own_rules(store, day):
    shutil.copytree(FORMAT_1, store.root)
    body = {
        "model": "stand-in",
        "messages": [{"role": "user", "content": f"Which port on day {day}?"}],
        "stream": True,
    }
    with start_proxy(ProxyConfig(store=store, replay="none-1")) as proxy:
        answer = httpx.post(f"{proxy.base_url}/chat/completions", json=body, headers=headers(task="記憶"))
    assert answer.text.endswith("data: [DONE]\n\n")
