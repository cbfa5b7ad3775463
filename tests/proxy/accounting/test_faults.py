import json

import pytest

from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.accounting.faults import outside_fault
from memtoll.proxy.server.replay.copies import succeeded
from memtoll.proxy.store.records import Call
from tests.support.proxying import CHAT, prompt
from tests.support.upstream import chat_events, chat_reply


def error(**fields):
    return json.dumps({"error": {"message": "No.", **fields}}).encode()


def event(data):
    return b"data: " + data + b"\n\n"


def fault_of(status, body, path=CHAT):
    kind = "text/event-stream" if body.startswith((b"data:", b"event:")) else "application/json"
    call = Call(
        run="r",
        method="POST",
        path=path,
        request=json.dumps(prompt()).encode(),
        status=status,
        response_headers=(("content-type", kind),),
        response=body,
    )
    fault = outside_fault(call, read_call(call))
    assert not (fault and succeeded(call)), "a resume would replay it"
    return fault


BEGUN = chat_events()[0]
AZURES_FIRST = event(b'{"choices": [], "prompt_filter_results": [{"hate": {"filtered": false}}]}')
OVERLOADED = b'{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}'
FAILED = b'{"object": "response", "status": "failed", "output": [], "error": {"code": "server_error"}}'
THE_GATEWAYS = {
    **{str(status): (status, error()) for status in (401, 404, 409, 429, 500, 520)},
    "a body in a 200": (200, error(code=429)),
    "a body with no code": (200, error()),
    "a stream's only event": (200, event(error(code=502)) + event(b"[DONE]")),
    "an event after some text": (200, BEGUN + event(error())),
    "a stream cut short": (200, BEGUN),
    "a finish reason": (200, json.dumps(chat_reply().body).replace('"stop"', '"error"').encode()),
    "Anthropic's event": (200, b"event: error\n" + event(OVERLOADED), "/v1/messages"),
    "a failed response": (200, FAILED, "/v1/responses"),
    "an outage sent as a 400": (400, error(code="insufficient_quota")),
    "a memory service's outage": (503, b"{}", "/v1/memories/"),
    "a web page in a 200": (200, b"<html>Service unavailable</html>"),
    "an empty 200": (200, b""),
    "no choices": (200, b'{"object": "chat.completion", "choices": []}'),
    "null choices": (200, b'{"id": null, "choices": null, "usage": null}'),
    "a stream with no choices": (200, AZURES_FIRST + event(b"[DONE]")),
    "no vectors": (200, b'{"object": "list", "data": [], "usage": {"prompt_tokens": 1}}', "/v1/embeddings"),
    "JSON cut short": (200, b'{"id": "x", "choices": [{"message": {"con'),
    "a redirect to a login page": (302, b""),
}
NOT_THE_GATEWAYS = {
    "an answer": (200, json.dumps(chat_reply("server_error").body).encode()),
    "a whole stream": (200, b"".join(chat_events())),
    "Azure's stream": (200, AZURES_FIRST + b"".join(chat_events())),
    "a filtered prompt": (200, AZURES_FIRST.replace(b"false", b"true") + event(b"[DONE]")),
    "a filtered answer": (200, b'{"choices": [{"finish_reason": "content_filter", "message": {}}]}'),
    "an empty answer": (200, b'{"choices": [{"message": {"role": "assistant", "content": ""}}]}'),
    "a prompt too long": (400, error(code="context_length_exceeded")),
    "a prompt too long, in a 200": (200, error(code="context_length_exceeded")),
    "a memory that is not there": (404, b"{}", "/v1/memories/7/"),
}


@pytest.mark.parametrize("reply", THE_GATEWAYS.values(), ids=THE_GATEWAYS)
def test_a_gateways_fault_is_known_however_it_is_reported(reply):
    assert fault_of(*reply)


@pytest.mark.parametrize("reply", NOT_THE_GATEWAYS.values(), ids=NOT_THE_GATEWAYS)
def test_an_answer_or_a_bad_request_is_no_fault_of_the_gateways(reply):
    assert fault_of(*reply) is None
