"""Counting tokens where the provider did not: with tiktoken if its vocabulary is at hand, else roughly.

Invariants: nothing here touches the network, and any text is counted in bounded time.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Literal

from memtoll.proxy.accounting.vocabulary import VOCABULARIES, Vocabulary
from memtoll.proxy.wire.cache import Cache
from memtoll.proxy.wire.types import Api, Message

# OpenAI's chat format: each message's role and delimiters, and the opening of the reply.
_MESSAGE_FRAME = 4
_REPLY_FRAME = 3
# A 1024-pixel square image at OpenAI. An attachment's real count depends on its size and on the model.
_ATTACHMENT_TOKENS = 765

# tiktoken's pattern overflows its stack on a long run of one kind of character, so it gets pieces.
_PIECE_CHARACTERS = 8192
# A longer text is counted from this many pieces, spread evenly.
_MAX_PIECES = 256

_counts: Cache[int, int] = Cache(100_000)


@cache
def _vocabulary() -> Vocabulary | None:
    return next((vocabulary for vocabulary in VOCABULARIES if vocabulary.is_cached()), None)


def counter_name() -> Literal["tiktoken", "rough"]:
    return "tiktoken" if _vocabulary() else "rough"


@cache
def _counter() -> Callable[[str], int]:
    vocabulary = _vocabulary()
    if vocabulary is None or not vocabulary.is_cached():  # tiktoken would download one that has gone since
        return rough_count
    import tiktoken

    encode = tiktoken.get_encoding(vocabulary.name).encode_ordinary
    return lambda text: len(encode(text))


def count_tokens(text: str) -> int:
    """The spelling of a special token, such as `<|endoftext|>`, is ordinary text."""
    if len(text) <= _PIECE_CHARACTERS:
        return _counter()(text) if text else 0
    pieces = list(_pieces(text))
    sample = pieces[:: 1 + len(pieces) // _MAX_PIECES]
    return round(sum(map(_counter(), sample)) * len(text) / sum(map(len, sample)))


def _pieces(text: str) -> Iterator[str]:
    """Cut before a space where there is one, since a token begins there anyway."""
    start = 0
    while start < len(text):
        end = start + _PIECE_CHARACTERS
        if end < len(text) and (space := text.rfind(" ", end - _PIECE_CHARACTERS // 2, end)) > 0:
            end = space
        yield text[start:end]
        start = end


def rough_count(text: str) -> int:
    """Four ASCII characters make a token; a Chinese, Japanese or Korean character is most of one."""
    if text.isascii():
        return -(-len(text) // 4)
    plain = len(text.encode("ascii", "ignore"))
    others, other_bytes = len(text) - plain, len(text.encode("utf-8", "replace")) - plain
    wide = max(other_bytes - 2 * others, 0)  # a 3-byte character counts once here, and an emoji twice
    return max(round(plain / 4 + wide * 0.75 + max(others - wide, 0) / 3), 1)


_name_tokens = lru_cache(maxsize=1024)(count_tokens)


def content_tokens(message: Message) -> int:
    """What a message holds, without the frame that a prompt puts round it."""
    count = _counts.get(message.id)
    if count is None:
        count = message.token_ids or count_tokens(message.text)
        for call in message.tool_calls:
            count += _name_tokens(call.name) + count_tokens(call.arguments)
        count = _counts.put(message.id, count + message.attachments * _ATTACHMENT_TOKENS)
    return count


def message_tokens(message: Message) -> int:
    """What a message adds to a conversation."""
    return content_tokens(message) + _MESSAGE_FRAME


def prompt_tokens(api: Api, messages: Iterable[Message]) -> int:
    if api in ("embeddings", "completions"):
        return sum(map(content_tokens, messages))
    return sum(map(message_tokens, messages)) + _REPLY_FRAME
