"""What every API's requests and responses are read into."""

from typing import Any, Literal

from msgspec import Struct

Api = Literal[
    "chat",
    "responses",
    "completions",
    "embeddings",
    "anthropic",
    "gemini",
    "bedrock",
    "ollama",
    "generic",
    "other",
]
"""`generic` is a call in no known API whose response states its usage. `other` is not a model call (a model
list, a token count, a probe) and is kept out of the costs."""

ResponseOutcome = Literal["ok", "error", "truncated"]
"""`truncated` is a response that broke off, not one that reached its token limit."""

Role = Literal["system", "user", "assistant", "tool", "tools"]
"""`tool` is a tool's result; `tools` is the block of tool definitions, with their JSON as its text."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True, kw_only=True):
    id: int
    """An unsigned 64-bit hash of the whole content, images included."""
    role: Role
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    attachments: int = 0
    """How many images, sounds and files it carries. Their bytes stay on the tape."""
    token_ids: int = 0
    """How many tokens it holds, where the caller sent token ids in place of text."""
    answers: str = ""
    """For a tool's result: the id of the call that it answers, or the tool's name in Gemini's API."""


class Request(Struct, frozen=True, kw_only=True):
    model: str | None = None
    stream: bool = False
    params: dict[str, Any] = {}
    """Generation settings such as the temperature: no content, no transport options and no nulls."""
    messages: tuple[Message, ...] = ()
    """In order, with any tool definitions and system prompt first."""
    max_output_tokens: int | None = None
    hidden_context: bool = False
    """The prompt also takes in something that the provider keeps, such as an earlier response."""
    has_opaque_items: bool = False
    """The conversation holds an item that only the provider can read, such as a compaction."""

    def prompt(self) -> str:
        """The text that purpose rules look at."""
        return "\n".join(message.text for message in self.messages if message.role in ("system", "user"))


class Usage(Struct, frozen=True, kw_only=True):
    input_tokens: int
    """Cache reads and writes included."""
    output_tokens: int
    """Reasoning included."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    """The part of the writes that is kept for an hour or more."""
    reasoning_tokens: int | None = None
    states_no_output: bool = False
    """The gateway counted the input and said 0 for the output. Any other 0 is a count that was not given."""
    inconsistent: bool = False
    billed_usd: float | None = None
    """The gateway's own figure."""
    steps: tuple["Usage", ...] = ()
    """Where the provider ran several prompts for this call: each of them, since each is priced by itself."""
    model: str | None = None
    """A step's, where it names one, as an advisor's does."""


class Response(Struct, frozen=True, kw_only=True):
    outcome: ResponseOutcome
    shape: Api = "other"
    """The API that the body is written in, whatever the path was."""
    id: str | None = None
    model: str | None = None
    fingerprint: str | None = None
    provider: str | None = None
    """The host that a router chose, as OpenRouter names it."""
    service_tier: str | None = None
    """Such as `flex` or `priority`, which have prices of their own."""
    usage: Usage | None = None
    """As reported. A count of 0 is one that was missing or absurd; `read_call` estimates it."""
    usage_is_final: bool = True
    """False when the stream broke off before its final usage figures."""
    reply: Message | None = None
    unshown: str = ""
    """Generated text that is not part of the reply: reasoning, and further choices."""
    paid_tools: dict[str, int] = {}
    """How often the provider ran each of its own tools that has a fee, such as `web_search`."""
    finish_reason: str | None = None
    error: str | None = None
