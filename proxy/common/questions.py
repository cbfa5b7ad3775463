"""Knowing a task by its question. Ids are published and questions are private, so the id is a hash."""

import re

import xxhash

from memtoll.proxy.common.text import composed


def question_hash(text: str) -> str:
    """The same whatever the question's case, spacing and punctuation."""
    return xxhash.xxh3_64_hexdigest(ascii(re.findall(r"\w+", composed(text).casefold())).encode())


def question_id(text: str, occurrence: int = 1) -> str:
    """The id of a task that has none of its own."""
    return f"q-{question_hash(text)}" + (f"-{occurrence}" if occurrence > 1 else "")
