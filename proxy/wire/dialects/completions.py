"""OpenAI's legacy completions. Its responses are chat's, with `text` in place of a message."""

import re

from memtoll.proxy.wire.dialects import chat
from memtoll.proxy.wire.dialects.dialect import Dialect
from memtoll.proxy.wire.messages import plain_inputs

DIALECT = Dialect(
    api="completions",
    path=re.compile(r"(?<!/chat)/completions$"),
    preamble={"prompt": plain_inputs, "suffix": plain_inputs},
    recognises=lambda document: document.get("object") == "text_completion",
    gather=chat.gather,
)
