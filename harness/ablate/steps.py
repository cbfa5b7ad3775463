"""Telling a task's answer from a step on the way to it.

A reply that calls a memory tool is a step, and so is one whose tool's result the agent sent back to the
model. Any other call of a tool is how the agent gives its answer, as with a tool named `submit`.
"""

from itertools import takewhile

from memtoll.proxy.wire.types import Message, Request


class Steps:
    """Show it every call of a run before asking about any."""

    def __init__(self) -> None:
        self._memory_tools: set[str] = set()
        self._names: dict[str, str] = {}
        self._continued: set[str] = set()
        """The tool calls whose results ended a request: by id, or by name in an API that has no ids."""

    def see(self, request: Request, reply: Message | None, memory_tools: frozenset[str]) -> None:
        self._memory_tools |= memory_tools
        results = takewhile(lambda message: message.role == "tool", reversed(request.messages))
        self._continued.update(result.answers for result in results if result.answers)
        self._names |= {call.id: call.name for call in reply.tool_calls} if reply else {}

    def is_step(self, reply: Message | None) -> bool:
        return reply is not None and any(
            call.name in self._memory_tools or call.id in self._continued or call.name in self._continued
            for call in reply.tool_calls
        )

    @property
    def tools(self) -> frozenset[str]:
        """The names of those that steps call."""
        return frozenset(self._memory_tools | {self._names.get(each, each) for each in self._continued})
