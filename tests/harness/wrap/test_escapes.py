"""Clients that read no base URL of memtoll's: each is recorded, or is reported as it goes round."""

import os
import sys
import threading
from contextlib import contextmanager

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from websockets.sync.server import serve

from memtoll.harness.wrap import run_wrapped
from memtoll.harness.wrap.journal import UNCAPTURED, JournalReader
from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.start import start_proxy
from tests.support.bedrock import SONNET, converse_events
from tests.support.proxying import calls_in, everything_in
from tests.support.upstream import Reply, Upstream

AWS = {
    "AWS_ACCESS_KEY_ID": "DUMMY",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_SESSION_TOKEN": "dummy-session-token-0123456789",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
BOTO3_AND_OLLAMA = f"""
import sys, boto3, ollama
bedrock = boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=sys.argv[1])
asked = [dict(role="user", content=[dict(text="hello")])]
print(list(bedrock.converse_stream(modelId="{SONNET}", messages=asked)["stream"]))
titan = bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=b'{{"inputText": "hello"}}')
print(titan["body"].read(), titan["ResponseMetadata"]["HTTPHeaders"]["x-amzn-bedrock-input-token-count"])
client = ollama.Client(sys.argv[1])
print([part.message.content for part in client.chat("m", [dict(role="user", content="hello")], stream=True)])
print(client.embed("e", "hello").embeddings)
"""
POST = """
import sys, time, urllib.request
urllib.request.urlopen(sys.argv[1] + "/chat/completions", b'{"model": "m"}')
"""


def is_signed_rightly(request):
    """As AWS checks it: over the host, the path and the body that arrived."""
    fields = dict(part.strip(",").split("=") for part in request.headers["Authorization"].split()[1:])
    headers = {name: request.headers[name] for name in fields["SignedHeaders"].split(";")}
    arrived = AWSRequest("POST", f"http://{request.headers['Host']}{request.path}", headers, request.body)
    arrived.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("DUMMY", "dummy"), "bedrock", "us-east-1")
    signed = signer.string_to_sign(arrived, signer.canonical_request(arrived))
    return signer.signature(signed, arrived) == fields["Signature"]


def bedrock_and_ollama(request):
    if request.path == "/api/chat":
        lines = [
            b'{"model": "m", "message": {"role": "assistant", "content": "hi"}, "done": false}\n',
            b'{"model": "m", "message": {"role": "assistant"}, "done": true, "prompt_eval_count": 30, '
            b'"eval_count": 2}\n',
        ]
        return Reply(chunks=lines, headers={"Content-Type": "application/x-ndjson"})
    if request.path == "/api/embed":
        return Reply({"model": "e", "embeddings": [[0.5]], "prompt_eval_count": 4})
    if not is_signed_rightly(request):
        return Reply({"message": "The signature does not match."}, status=403)
    if request.path.endswith("/invoke"):
        return Reply({"embedding": [0.5]}, headers={"x-amzn-bedrock-input-token-count": "7"})
    return Reply(chunks=converse_events(), headers={"Content-Type": "application/vnd.amazon.eventstream"})


@pytest.fixture
def run(store, tmp_path):
    """Gives how the command ended, its output and the proxy."""

    def run(code, argument, *, notify=lambda notice: None, **settings):
        output = tmp_path / "output"
        with Upstream() as gateway:
            config = ProxyConfig(
                store, upstream=None if "replay" in settings else gateway.base_url, **settings
            )
            with start_proxy(config, notify=notify) as proxy:
                command = [sys.executable, "-c", code, argument]
                ended = run_wrapped(command, proxy, env=AWS, stdout=output, timeout=100)
        return ended, output.read_text(), proxy

    return run


def test_boto3_and_ollamas_client_are_recorded_and_replayed_with_no_setting(run, store):
    with Upstream(bedrock_and_ollama) as service:
        ended, live, proxy = run(BOTO3_AND_OLLAMA, service.url, run="r")
        assert (ended.exit_status, ended.journal.uncaptured, ended.journal.faults) == (0, {}, ())
        usages = [read_call(call).usage for call in calls_in(store)]
        tokens = [(usage.input_tokens, usage.output_tokens) for usage in usages]
        assert tokens == [(2000, 100), (7, 0), (30, 2), (4, 0)]
        assert not any(
            key.encode() in everything_in(store) for key in (AWS["AWS_SESSION_TOKEN"], proxy.hook_key)
        )

        ended, replayed, _ = run(BOTO3_AND_OLLAMA, service.url, replay="r")
        assert (ended.exit_status, replayed, len(service.requests)) == (0, live, 4)
    assert "'inputTokens': 2000" in live


def test_a_call_to_another_base_url_is_reported_while_the_command_runs(run, tmp_path):
    told = tmp_path / "told"
    waiting = f"{POST}import os\nwhile not os.path.exists({str(told)!r}): time.sleep(0.01)"
    with Upstream() as other:
        ended, _, proxy = run(waiting, other.base_url, notify=lambda notice: told.write_text(notice.text))
    assert (ended.exit_status, proxy.halt) == (0, None)
    assert f"{other.host}/v1/chat/completions went round memtoll" in told.read_text()


@pytest.mark.parametrize("then", ["time.sleep(100)", ""], ids=["goes on", "ends at once"])
def test_under_a_cap_a_call_that_goes_round_stops_the_run(run, then):
    with Upstream() as other:
        ended, _, proxy = run(POST + then, other.base_url, max_spend=5)
    assert (proxy.halt.code, ended.timed_out) == (UNCAPTURED, False)


@contextmanager
def socket_server():
    with serve(lambda connection: None, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_models_websocket_is_reported_and_any_other_is_not(run):
    code = """
import asyncio, sys, aiohttp, websockets.asyncio.client, websockets.sync.client
for path in ("/v1/responses", "/notifications"):
    with websockets.sync.client.connect(sys.argv[1] + path):
        pass
async def main():
    async with websockets.asyncio.client.connect(sys.argv[1] + "/v1/realtime?model=m"):
        pass
    async with aiohttp.ClientSession() as session, session.ws_connect(sys.argv[1] + "/v1/realtime"):
        pass
asyncio.run(main())
"""
    with socket_server() as url:
        ended, _, _ = run(code, url)
    assert ended.exit_status == 0
    assert ended.journal.uncaptured == {f"{url}/v1/realtime": 2, f"{url}/v1/responses": 1}


def test_a_path_that_ordinary_programs_have_too_counts_only_if_its_request_names_a_model(tmp_path):
    journal = tmp_path / "journal"
    journal.write_text(
        "passed chat.invalid/channels/1/messages\npassed app.invalid/api/chat\nnamed-model a.inv"
    )
    reader = JournalReader(journal)
    assert reader.read() == []
    with journal.open("a") as file:
        file.write("alid/messages\nnamed-model cars.invalid/orders\n")
    assert reader.read() == ["a.invalid/messages"]
