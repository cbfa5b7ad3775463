import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from memtoll.proxy import tags
from memtoll.proxy.accounting.call import read_call
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.server.tag_parser import read_tags
from tests.support.proxying import CHAT, assert_never_retried, calls_in, prompt, send


def test_headers_beat_the_base_url_which_beats_the_flags(start, upstream, store):
    with start(run="r", arm="flag", trial=1, factors={"a": "flag", "b": "flag", "c": "flag"}) as proxy:
        send(proxy)
        path = f"/t/arm=url,purpose=url,trial=2,factor=a=url,factor.b=url,task=a%2Cb%2F{CHAT}"
        send(proxy, path=path, purpose="%E6%97%A5", factor="a=header", site="m%2C:f,n:C.g")
        send(proxy, run="other")
    plain, tagged, elsewhere = calls_in(store)
    assert (plain.arm, plain.trial, plain.task, plain.purpose) == ("flag", 1, None, None)
    assert (tagged.arm, tagged.trial, tagged.task, tagged.purpose) == ("url", 2, "a,b/", "日")
    assert tagged.factors == {"a": "header", "b": "url", "c": "flag"}
    assert (tagged.site, tagged.path, elsewhere.run) == (("m,:f", "n:C.g"), CHAT, "other")
    assert not any("memtoll" in str(request.headers).lower() for request in upstream.requests)
    assert (proxy.summary().runs, proxy.summary().purposes["untagged"].calls) == (("r", "other"), 2)


@pytest.mark.parametrize(
    "values", [["budget=16000, k=3"], ["budget=16000", "k=3"], ["budget%3D16000%2Ck%3D3"]]
)
def test_factors_may_be_listed_repeated_or_encoded_whole(values):
    assert read_tags((), tuple(("factor", value) for value in values)).factors == {
        "budget": "16000",
        "k": "3",
    }


@pytest.mark.parametrize(
    ("prefix", "given", "said"),
    [
        ("/t/ace", {}, "not NAME=VALUE"),
        ("/t/", {}, "not NAME=VALUE"),
        ("/t/amr=ace", {}, "Did you mean 'arm'"),
        ("/t/arm=a,arm=b", {}, "twice"),
        ("/t/task=%FF", {}, "not UTF-8"),
        ("", {"trial": "0"}, "count from 1"),
        ("", {"trial": "-1"}, "whole number"),
        ("", {"trial": "9" * 30}, "count from 1"),
        ("", {"factor": "budget"}, "not NAME=VALUE"),
        ("", {"factor": "budget="}, "empty"),
        ("", {"purpose": "a%1B[2J"}, "control character"),
        ("", {"task": "x" * 20_000}, "longer than 512"),
        ("", {"purpos": "task"}, "Did you mean 'purpose'"),
    ],
)
def test_a_malformed_tag_is_a_clear_400_and_nothing_is_sent(proxy, upstream, notices, prefix, given, said):
    answer = send(proxy, path=prefix + CHAT, **given)
    assert (answer.status, answer.code) == (400, "bad_tag") and not upstream.requests
    assert said in answer.json["error"]["message"] and said in notices[0]
    assert_never_retried(answer)


@pytest.mark.parametrize(
    "settings", [{"arm": ""}, {"run": "a\nb"}, {"trial": 0}, {"factors": {"a": "x" * 600}}]
)
def test_flags_are_held_to_the_same_rules(start, store, settings):
    with pytest.raises(InputError), start(**settings):
        pass
    assert not store.root.exists()


def test_tags_nest_and_any_text_survives(proxy, store):
    with tags.tagged(task="a=b, 100% 日本", purpose="task", factors={"k": 3}):
        with tags.tagged(purpose="reflection", factors={"a,b": "c=d"}):
            send(proxy, headers=tags.headers(trial=2))
        assert tags.headers()["X-Memtoll-Purpose"] == "task"
    assert tags.headers() == {}
    [call] = calls_in(store)
    assert (call.task, call.purpose, call.trial) == ("a=b, 100% 日本", "reflection", 2)
    assert call.factors == {"k": "3", "a,b": "c=d"}


def tasks_and_prompts(store):
    return [(call.task, read_call(call).request.messages[0].text) for call in calls_in(store)]


def test_an_attached_client_keeps_threads_apart(proxy, store):
    def work(task):
        with tags.tagged(task=task):
            client.with_options(max_retries=0).chat.completions.create(**prompt(task))

    with (
        tags.attach(openai.OpenAI(base_url=proxy.base_url, api_key="x")) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(work, "abcd"))
    assert sorted(tasks_and_prompts(store)) == [(task, task) for task in "abcd"]


def test_an_attached_client_keeps_asyncio_tasks_apart(proxy, store):
    async def work(client, task):
        with tags.tagged(task=task):
            await asyncio.sleep(0)
            await client.messages.create(**prompt(task), max_tokens=5)

    async def main():
        async with tags.attach(anthropic.AsyncAnthropic(base_url=proxy.url, api_key="x")) as client:
            with tags.tagged(purpose="curation"):
                await asyncio.gather(*(work(client, task) for task in "abcd"))

    asyncio.run(main())
    assert sorted(tasks_and_prompts(store)) == [(task, task) for task in "abcd"]
    assert {call.purpose for call in calls_in(store)} == {"curation"}


def test_attaching_to_something_else_says_what_to_do():
    with pytest.raises(TypeError, match=r"tags\.headers"):
        tags.attach(object())


def test_the_module_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-I", "-S", tags.__file__], check=True)
