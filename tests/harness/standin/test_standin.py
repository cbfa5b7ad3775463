import json
import subprocess
import sys

import openai
import pytest

from memtoll.harness.standin import serve
from memtoll.harness.standin.model import reply

SHAPE = '{"closing_day": ..., "payment_days": ...}'


@pytest.fixture(scope="module")
def client():
    with serve() as base_url, openai.OpenAI(base_url=base_url, api_key="none", max_retries=0) as client:
        yield client


def answer(memory, request):
    return json.loads(
        reply([f"<recalled-memory>{memory}</recalled-memory><request>{request}</request>{SHAPE}"])
    )


def test_it_answers_from_its_prompt_about_firms_that_no_world_has():
    memory = "[2024-01-01] Quux Widgets Ltd: they pay within 77 days.\n"
    memory += "[2024-06-01] Quux Widgets Ltd: they pay within 3 days."
    assert answer(memory, "Invoice for Quux Widgets Ltd") == {"closing_day": None, "payment_days": 3}
    assert answer(memory, "As of 2024-02-01, for Quux Widgets Ltd")["payment_days"] == 77
    assert answer(memory, "Invoice for Other Widgets Ltd")["payment_days"] is None
    assert answer("", "Invoice for Quux Widgets Ltd")["payment_days"] is None


def test_it_never_loads_the_invoicing_world():
    check = "import sys, memtoll.harness.standin; print([m for m in sys.modules if 'invoicing' in m])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"


def test_plain_and_streamed_agree_and_say_that_they_are_a_stand_ins(client):
    messages = [
        {"role": "system", "content": "The spare key is under the blue flowerpot by the shed door."},
        {"role": "user", "content": [{"type": "text", "text": "Where is the spare key?"}]},
    ]
    create = client.chat.completions.with_raw_response.create
    plain = create(model="m", messages=messages)
    streamed = create(model="m", messages=messages, stream=True, stream_options={"include_usage": True})
    *chunks, last = streamed.parse()

    text = plain.parse().choices[0].message.content
    assert "blue flowerpot" in text
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert last.usage == plain.parse().usage
    assert plain.headers["x-memtoll-stand-in"] == streamed.headers["x-memtoll-stand-in"] == "1"


def test_related_texts_have_closer_embeddings(client):
    query, near, far = (
        item.embedding
        for item in client.embeddings.create(model="m", input=["締め日", "締め日は5日", "昼食"]).data
    )
    assert sum(map(float.__mul__, query, near)) > sum(map(float.__mul__, query, far))


def test_a_request_that_it_cannot_read_is_refused(client):
    with pytest.raises(openai.BadRequestError, match="needs a JSON body"):
        client.chat.completions.create(model="m", messages=[])
    with pytest.raises(openai.NotFoundError):
        client.responses.create(model="m", input="hi")
