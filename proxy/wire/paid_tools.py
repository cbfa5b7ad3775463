"""The tools that a provider ran by itself during a call, and bills beside the tokens."""

from collections import Counter

from memtoll.proxy.wire.dialects.dialect import PartialToolCall, ResponseBuilder
from memtoll.proxy.wire.usage import as_count
from memtoll.proxy.wire.values import Object, as_object, read_json

WEB_SEARCH, FILE_SEARCH, OTHER = "web_search", "file_search", "other"

_RESPONSES_ITEMS = {
    "web_search_call": WEB_SEARCH,
    "file_search_call": FILE_SEARCH,
    "code_interpreter_call": OTHER,
    "image_generation_call": OTHER,
    "x_search_call": OTHER,
}
_FREE_ACTIONS = ("open_page", "find", "find_in_page")
_OTHER_COUNTS = ("num_search_queries", "num_sources_used", "num_server_side_tools_used")


def _tool_of(call: PartialToolCall) -> str | None:
    if call.id.startswith("srvtoolu"):  # Anthropic's searches are counted in its usage
        return OTHER if call.name.endswith("code_execution") else None
    tool = _RESPONSES_ITEMS.get(call.name)
    if tool == WEB_SEARCH and as_object(read_json("".join(call.arguments))).get("type") in _FREE_ACTIONS:
        return None
    return tool


def paid_tools(builder: ResponseBuilder) -> dict[str, int]:
    uses = dict(Counter(filter(None, map(_tool_of, builder.calls)))) if builder.calls else {}
    if searches := as_count(as_object(builder.usage.get("server_tool_use")).get("web_search_requests")):
        uses[WEB_SEARCH] = searches
    if not uses and (builder.is_grounded or any(as_count(builder.usage.get(key)) for key in _OTHER_COUNTS)):
        uses[OTHER] = 1
    return uses


def may_show_paid_tools(body: bytes, usage: Object) -> bool:
    """If not, `paid_tools` finds none in this chat completion."""
    if "server_tool_use" in usage or not usage.keys().isdisjoint(_OTHER_COUNTS):
        return True
    return b'_call"' in body or b"srvtoolu" in body or b"url_citation" in body
