"""Knowing a task by its question. Ids are published and questions are private, so the id is a hash."""

import hashlib
import re
import unicodedata


def question_id(text: str, occurrence: int = 1) -> str:
    """The same whatever the question's case, spacing and punctuation. The hook has a copy of this."""
    words = re.findall(r"\w+|[-+*/=<>^%](?=\s*\d)", unicodedata.normalize("NFKC", text).casefold())
    first = "q-" + hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]
    return first if occurrence == 1 else f"{first}-{occurrence}"
