"""A request's settings as they may be published without its body."""

import hashlib
from typing import Any

from memtoll.proxy.wire.values import canonical, read_json

_ALLOWED = frozenset(
    {
        *("type", "mode", "effort", "reasoning_effort", "summary", "verbosity", "thinkingLevel", "think"),
        *("tool_choice", "service_tier", "truncation", "modalities", "responseModalities", "model"),
        *("responseMimeType", "search_context_size", "input_type", "task_type", "taskType"),
    }
)
"""The names under which a text is one of an API's own options."""
_GROUPS = frozenset(
    {
        *("reasoning", "thinking", "thinkingConfig", "text", "format", "response_format", "output_config"),
        *("tool_choice", "web_search_options", "chat_template_kwargs", "options"),
    }
)
"""The objects that hold such options."""


def public_params(params: str) -> str:
    """JSON with its numbers and known options. Any other value becomes a hash, which still shows a change."""
    return canonical({name: _public(name, value) for name, value in read_json(params).items()})


def _public(name: str, value: Any) -> Any:
    if isinstance(value, dict) and name in _GROUPS:
        return {key: _public(key, item) for key, item in value.items()}
    if isinstance(value, list) and name in _ALLOWED:
        return [_public(name, item) for item in value]
    if value is None or isinstance(value, int | float) or (isinstance(value, str) and name in _ALLOWED):
        return value
    return f"[withheld {hashlib.sha256(ascii(value).encode()).hexdigest()[:8]}]"
