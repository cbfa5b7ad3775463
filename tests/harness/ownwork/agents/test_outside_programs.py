"""Opt-in: a real model, the real mem0 library and the real Claude Code.

MEMTOLL_REAL_UPSTREAM and MEMTOLL_REAL_MODEL    a running OpenAI-compatible server that needs no key
MEMTOLL_MEM0_PYTHON                             an interpreter that has both mem0ai and memtoll
MEMTOLL_CLAUDE                                  the `claude` program
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.harness.ownwork.prompts import MEMORY_START
from memtoll.harness.standin.model import embed, reply
from tests.support.benchmarks import benchmark_study, chat_question
from tests.support.ownwork import NOTES, write_study
from tests.support.proxying import calls_in
from tests.support.upstream import Reply, Upstream, stream_reply

pytestmark = [pytest.mark.optin, pytest.mark.timeout(3600)]

EXAMPLES = Path(__file__).parents[4] / "examples"


def named(variable):
    return os.environ.get(variable) or pytest.skip(f"needs {variable}")


def run_scrubbed(python, file, store, **environment):
    """Run a study with an empty home and none of the developer's variables. Returns its report."""
    home = file.parent / "home"
    home.mkdir(exist_ok=True)
    subprocess.run(
        [python, "-m", "memtoll.harness", "study", "run", file, "--store", store.root],
        env={"HOME": str(home), "PATH": os.defpath, **environment},
        check=True,
    )
    return json.loads((file.parent / "study-output" / "report.json").read_text())


def rates(report):
    return {cell["arm"]: cell["success_rate"] for cell in report["cells"]}


def reported_usage(call):
    text = call.response.decode()
    bodies = [json.loads(data) for data in re.findall(r"^data: (\{.*)", text, re.MULTILINE) or [text]]
    usage = [body["usage"] for body in bodies if body.get("usage")][-1]
    return usage["prompt_tokens"], usage["completion_tokens"]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_the_demo_on_a_real_model_records_the_tokens_that_the_server_reported(memtoll, store, stream):
    real = ["--upstream", named("MEMTOLL_REAL_UPSTREAM"), "--model", named("MEMTOLL_REAL_MODEL")]

    printed = memtoll("demo", *real, "--small", "--max-tokens", 48, *["--stream"] * stream).stdout

    assert "stand-in" not in printed and "8 of 8 answers identical" in printed
    sent = {call.id: reported_usage(call) for call in calls_in(store) if call.origin == "upstream"}
    with connect(store) as db:
        query = (
            "SELECT call_id, input_tokens, output_tokens, usage_source, stream FROM calls WHERE NOT replayed"
        )
        rows = db.sql(query).fetchall()
    assert len(sent) == 25 and {row[0]: row[1:3] for row in rows} == sent
    assert {row[3:] for row in rows} == {("reported", stream)}


def test_the_mem0_example_builds_recalls_and_is_restored_from_the_tape(tmp_path, store):
    python = named("MEMTOLL_MEM0_PYTHON")

    def answer(request):
        if request.path.endswith("/embeddings"):
            data = [{"index": at, "embedding": embed(text)} for at, text in enumerate(request.json["input"])]
            return Reply({"data": data, "model": "e", "usage": {"prompt_tokens": 5, "total_tokens": 5}})
        prompt = request.json["messages"][-1]["content"]
        if "response_format" in request.json:  # mem0 is asking for the facts
            return json.dumps({"memory": [{"text": text} for text in NOTES.values() if text in prompt]})
        return reply([prompt])

    shutil.copy(EXAMPLES / "mem0_memory.py", tmp_path)
    arm = 'mem0 = { memory = "mem0_memory:Mem0", options = { top_k = 1, dimensions = 256 } }'
    with Upstream(answer) as upstream:
        file = write_study(tmp_path, 'embedding_model = "e"', upstream=upstream.base_url, arms=arm)
        assert rates(run_scrubbed(python, file, store)) == {"none": 0, "mem0": 1}
        made = {
            (call.purpose, call.task)
            for call in calls_in(store)
            if call.arm == "mem0" and call.purpose != "task"
        }
        assert made == {("extraction", None), ("retrieval", "gate"), ("retrieval", "wifi")}
        (saved,) = tmp_path.glob("study-output/memories/*/memory.txt")
        assert saved.read_text().split("\n\n") == ["The gate code is 4471.", "The wifi password is tulip.\n"]

        shutil.rmtree(tmp_path / "study-output")
        write_study(tmp_path, 'embedding_model = "e"\ntrials = 2', upstream=upstream.base_url, arms=arm)
        assert rates(run_scrubbed(python, file, store)) == {"none": 0, "mem0": 1}
    assert sum("response_format" in request.json for request in upstream.requests) == len(NOTES)


def anthropic_stream(text):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [
        {"type": "message_start", "message": message | {"usage": {"input_tokens": 100, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]
    return stream_reply(
        [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
    )


def test_claude_code_answers_with_no_tools_and_resumes_from_the_tape(tmp_path, store):
    agent = f'agent = {{ kind = "claude", command = [{json.dumps(named("MEMTOLL_CLAUDE"))}], timeout = 120 }}'
    quiet = dict.fromkeys(["DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"], "1")
    asked = []

    def answer(request):
        if not request.path.partition("?")[0].endswith("/messages"):
            return Reply({})
        asked.append(request.json)
        content = next(message for message in request.json["messages"] if message["role"] == "user")[
            "content"
        ]
        return anthropic_stream(reply([content if isinstance(content, str) else content[-1]["text"]]))

    with Upstream(answer) as upstream:
        # A broken scorer stops each cell after its first call, which the second run must not pay for again.
        (tmp_path / "broken.py").write_text("def score(answer, expected): raise ValueError")
        file = write_study(tmp_path, f'{agent}\nscoring.match = "broken:score"', upstream=upstream.base_url)
        with pytest.raises(subprocess.CalledProcessError):
            run_scrubbed(sys.executable, file, store, ANTHROPIC_API_KEY="dummy-key", **quiet)
        assert len(asked) == 2
        write_study(tmp_path, agent, upstream=upstream.base_url)
        report = run_scrubbed(sys.executable, file, store, ANTHROPIC_API_KEY="dummy-key", **quiet)

    assert rates(report) == {"none": 0, "full": 1}
    assert len(asked) == 4 and not any(request.get("tools") for request in asked)
    assert sum(MEMORY_START in json.dumps(request) for request in asked) == 2
    assert {(cell["input_tokens"], cell["output_tokens"]) for cell in report["cells"]} == {(200, 14)}


def test_a_benchmarks_mem0_line_works_once_uncommented(tmp_path, store):
    python = named("MEMTOLL_MEM0_PYTHON")
    entries = [chat_question(number) for number in range(4)]
    file = benchmark_study(tmp_path, "longmemeval", entries, [("# mem0 = ", "mem0 = ")])

    assert rates(run_scrubbed(python, file, store)) == {"none": 0, "full": 1, "bm25": 1, "mem0": 1}
    built = {call.owner for call in calls_in(store) if call.purpose == "extraction"}
    assert built == {entry["question_id"] for entry in entries}
