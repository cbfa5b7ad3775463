"""Which recorded requests can be sent again with no effect but their bill."""

import re
from typing import Literal

from memtoll.proxy.wire.types import Request
from memtoll.proxy.wire.values import Object, as_object, as_text, objects

Skip = Literal["no_memory", "provider_state", "provider_tools", "uneditable", "tool_turn", "no_expected"]
"""Why a task is not asked again."""

_STATE_KEYS = ("conversation", "background", "container")
_TOOL_KEYS = ("mcp_servers", "web_search_options", "search_parameters", "plugins", "data_sources")
# Tools that the client runs. Any other kind is taken for the provider's, so a new one is safe too.
_CLIENT_TYPE = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|computer(_use_preview)?"
    r"|(bash|text_editor|computer|memory)_\d+"
)
_CLIENT_KEYS = {"functionDeclarations", "function_declarations", "toolSpec", "cachePoint"}
_SEARCHING_MODEL = re.compile(r":online$|-search-(preview|api)|deep-research")


def hazard(fields: Object, request: Request) -> Skip | None:
    if request.hidden_context or any(fields.get(key) for key in _STATE_KEYS):
        return "provider_state"
    tools = [*objects(fields.get("tools")), *objects(as_object(fields.get("toolConfig")).get("tools"))]
    if (
        any(fields.get(key) not in (None, []) for key in _TOOL_KEYS)
        or not all(map(_is_run_by_client, tools))
        or _SEARCHING_MODEL.search(request.model or "")
    ):
        return "provider_tools"
    return None


def _is_run_by_client(tool: Object) -> bool:
    if kind := as_text(tool.get("type")):
        return _CLIENT_TYPE.fullmatch(kind) is not None
    return "name" in tool or tool.keys() <= _CLIENT_KEYS
