import hashlib
import threading

import pytest
from click.testing import CliRunner

from memtoll.harness.cli import main
from memtoll.proxy.accounting import tokens
from memtoll.proxy.accounting.vocabulary import VOCABULARIES, Vocabulary, install
from memtoll.proxy.common.errors import MemtollError
from tests.support.upstream import Reply, Upstream

CONTENT = b"a small vocabulary"
SMALL = Vocabulary("small", hashlib.sha256(CONTENT).hexdigest())
SAMPLES = [
    "The agent remembers which invoices were rejected last month, and why they were sent back.",
    "エージェントは先月差し戻された請求書と、その理由を覚えています。",
    "智能体记得上个月哪些发票被退回了，以及退回的原因。",
    "에이전트는 지난달에 반려된 청구서와 그 이유를 기억합니다.",
    "Агент помнит, какие счета были отклонены в прошлом месяце и почему.",
]


def _forget_counter():
    tokens._vocabulary.cache_clear()
    tokens._counter.cache_clear()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache. tiktoken's own loader fails the test, as it would go to the network."""
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("tiktoken.get_encoding", lambda name: pytest.fail("tiktoken would download"))
    _forget_counter()
    yield tmp_path / "cache"
    _forget_counter()


@pytest.fixture
def encoding():
    if not VOCABULARIES[0].is_cached():
        pytest.skip("needs tiktoken's vocabulary: run `memtoll vocabulary`")
    import tiktoken

    return tiktoken.get_encoding("o200k_base")


@pytest.mark.parametrize("damaged", [False, True])
def test_without_a_sound_vocabulary_the_count_is_rough(cache, damaged):
    if damaged:
        cache.mkdir()
        VOCABULARIES[0].path.write_bytes(b"half a file")
    assert tokens.counter_name() == "rough"
    assert [tokens.count_tokens(text) for text in ("", "a", "é", "abcd" * 5000, "記憶" * 10)] == [
        0,
        1,
        1,
        5000,
        15,
    ]


@pytest.mark.parametrize("text", SAMPLES, ids=["English", "Japanese", "Chinese", "Korean", "Russian"])
def test_the_rough_count_is_near_tiktokens(encoding, text):
    assert tokens.rough_count(text) == pytest.approx(len(encoding.encode(text)), rel=0.4)


def test_with_the_vocabulary_the_count_is_tiktokens(encoding):
    assert tokens.counter_name() == "tiktoken"
    for text in (*SAMPLES, " ".join(SAMPLES) * 200, "<|endoftext|>"):
        assert tokens.count_tokens(text) == len(encoding.encode_ordinary(text))


@pytest.mark.parametrize("character", ["a", " ", "\n", "記"])
def test_a_long_run_of_one_character_is_counted(encoding, character):
    expected = len(encoding.encode(character * 4096)) * 1000
    assert tokens.count_tokens(character * 4_096_000) == pytest.approx(expected, rel=0.05)


def test_a_download_lands_in_the_cache(cache):
    with Upstream(lambda request: Reply(CONTENT)) as upstream:
        install(SMALL, upstream.url, 60)
    assert SMALL.is_cached()
    assert list(cache.iterdir()) == [SMALL.path]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(b"<h1>Sign in</h1>"), "checksum differs"),
        (Reply(status=404), "Not Found"),
        (Reply(reset=True), "--from"),
    ],
)
def test_a_failed_download_leaves_nothing(cache, reply, message):
    with Upstream(lambda request: reply) as upstream, pytest.raises(MemtollError, match=message):
        install(SMALL, upstream.url, 60)
    assert not cache.exists()


def test_the_command_gives_up_on_a_download_that_only_trickles(cache):
    over = threading.Event()

    def trickle():
        while not over.wait(0.01):
            yield b"."

    with Upstream(lambda request: Reply(chunks=trickle())) as upstream:
        result = CliRunner().invoke(main, ["vocabulary", "--from", upstream.url, "--timeout", "0.3"])
        over.set()
    assert result.exit_code == 1
    assert "it took over 0.3 seconds" in result.stderr


def test_the_command_installs_a_copy_where_tiktoken_finds_it(encoding, tmp_path, monkeypatch):
    copy = VOCABULARIES[0].path
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    result = CliRunner().invoke(main, ["vocabulary", "--from", str(copy)])
    assert result.stdout == f"o200k_base is ready, in {tmp_path / copy.name}\n"
    assert (tmp_path / copy.name).read_bytes() == copy.read_bytes()
