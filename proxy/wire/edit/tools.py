"""Taking tools out of a request, and out of the settings that name them."""

from collections.abc import Set
from typing import Any

from memtoll.proxy.wire.edit.nodes import discard, is_discarded, sweep
from memtoll.proxy.wire.values import Object, as_list, as_object, as_text, objects, pick

TOOL_SETTINGS = {
    "tools": ("tool_choice", "parallel_tool_calls", "toolConfig", "tool_config"),
    "functions": ("function_call",),
}
"""By the key that lists tools: the settings that an API refuses where there are none."""


def drop_tools(fields: Object, names: Set[str]) -> None:
    """A choice that forced one of them leaves the model free."""
    if not names:
        return
    config = as_object(pick(fields, "toolConfig", "tool_config"))
    if _drop(config.get("tools"), names):  # Bedrock
        if not config["tools"]:
            del fields["toolConfig"]
        elif _name(as_object(config.get("toolChoice")).get("tool")) in names:
            del config["toolChoice"]
    for key, settings in TOOL_SETTINGS.items():
        if _drop(fields.get(key), names) and not fields[key]:
            for setting in (key, *settings):
                fields.pop(setting, None)
    for key in ("tool_choice", "function_call"):
        choice = as_object(fields.get(key))
        allowed = (as_object(choice.get("allowed_tools")) or choice).get("tools")
        if _name(choice) in names or (_drop(allowed, names) and not allowed):
            del fields[key]
            if "disable_parallel_tool_use" in choice:
                fields[key] = {
                    "type": "auto",
                    "disable_parallel_tool_use": choice["disable_parallel_tool_use"],
                }
    _mend_calling_config(config, names, any(map(_declarations, objects(fields.get("tools")))))


def _name(tool: Any) -> str:
    fields = as_object(tool)
    named = as_object(pick(fields, "function", "custom", "toolSpec")) or fields
    return as_text(pick(named, "name", "server_label", "type"))


def _declarations(tool: Object) -> Any:
    return pick(tool, "functionDeclarations", "function_declarations")


def _drop(tools: Any, names: Set[str]) -> bool:
    if not isinstance(tools, list):
        return False
    for tool in objects(tools):
        if _drop(_declarations(tool), names) and not _declarations(tool):
            tool.pop("functionDeclarations" if "functionDeclarations" in tool else "function_declarations")
            if not tool:
                discard(tool)
        if not is_discarded(tool) and _name(tool) in names:
            discard(tool)
    return sweep(tools)


def _mend_calling_config(config: Object, names: Set[str], has_functions: bool) -> None:
    """Gemini's."""
    for key in ("functionCallingConfig", "function_calling_config"):
        calling = as_object(config.get(key))
        allowed = as_list(pick(calling, "allowedFunctionNames", "allowed_function_names"))
        left = [name for name in allowed if as_text(name) not in names]
        if calling and (not has_functions or (allowed and not left)):
            del config[key]
        allowed[:] = left
