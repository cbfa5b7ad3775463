"""OpenAI's legacy completions. Its responses are chat's, with `text` in place of a message."""

import re

from memtoll.proxy.wire.dialects import chat
from memtoll.proxy.wire.dialects.dialect import Dialect
from memtoll.proxy.wire.messages import plain_inputs
from memtoll.proxy.wire.values import Object


def _recognises(document: Object) -> bool:
    return document.get("object") == "text_completion"


DIALECT = Dialect(
    api="completions",
    path=re.compile(r"(?<!/chat)/completions$"),
    preamble={"prompt": plain_inputs, "suffix": plain_inputs},
    recognises=_recognises,
    gather=chat.gather,
)
