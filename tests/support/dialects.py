"""One exchange in each model API: the model says `text`, and calls the tool `weather` for Kyoto."""

import json

from memtoll.proxy.store.records import Call

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}
ARGUMENTS = {"city": "Kyoto"}
INPUT, CACHED, OUTPUT, REASONING = 120, 100, 30, 20


def sse(*documents, end="\n"):
    """A stream. A document that has a `type` is also named by it; text is sent as it is."""
    events = []
    for document in documents:
        name = isinstance(document, dict) and document.get("type")
        data = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)
        events.append((f"event: {name}{end}" if name else "") + f"data: {data}{end}{end}")
    return "".join(events).encode()


def chunk(delta=None, finish=None, **fields):
    """An event of a chat stream. With no delta and no finish reason it has no choices."""
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish}
    head = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return head | {"choices": [choice] if delta or finish else []} | fields


def completion(text="hi", **fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {"id": "r1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]} | fields


def call(response, path=PATHS["chat"], request=None, **fields):
    """A recorded call. A body that is not bytes is sent as JSON."""
    said = [{"role": "user", "content": "What is the weather in Kyoto?"}]
    asked = {"model": "m", "messages": said, "input": said, "contents": [{"parts": [{"text": "Weather?"}]}]}
    bodies = [asked if request is None else request, response]
    request, response = (body if isinstance(body, bytes) else json.dumps(body).encode() for body in bodies)
    return Call(
        **{"run": "r", "path": path, "request": request, "status": 200, "response": response} | fields
    )


def _chat(text):
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens_details": {"reasoning_tokens": REASONING},
    }
    tool = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Kyoto"}'}}
    whole = completion(text, usage=usage)
    whole["choices"][0]["message"]["tool_calls"] = [tool]
    return whole, [
        chunk({"role": "assistant", "content": text[:3]}),
        chunk({"content": text[3:]}),
        chunk(
            {"tool_calls": [tool | {"index": 0, "function": {"name": "weather", "arguments": '{"city":'}}]}
        ),
        chunk({"tool_calls": [{"index": 0, "function": {"arguments": ' "Kyoto"}'}}]}),
        chunk(finish="tool_calls"),
        chunk(usage=usage),
        "[DONE]",
    ]


def _responses(text):
    usage = {
        "input_tokens": INPUT,
        "output_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens_details": {"reasoning_tokens": REASONING},
    }
    said = {"type": "message", "id": "i1", "role": "assistant", "content": []}
    tool = {"type": "function_call", "id": "i2", "call_id": "c1", "name": "weather", "arguments": ""}
    begun = {"id": "r1", "object": "response", "model": "m", "status": "in_progress", "output": []}
    output = [
        said | {"content": [{"type": "output_text", "text": text, "annotations": []}]},
        tool | {"arguments": json.dumps(ARGUMENTS)},
    ]
    whole = begun | {"status": "completed", "output": output, "usage": usage}
    return whole, [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": said},
        {"type": "response.output_text.delta", "delta": text[:3]},
        {"type": "response.output_text.delta", "delta": text[3:]},
        {"type": "response.output_item.added", "output_index": 1, "item": tool},
        {"type": "response.function_call_arguments.delta", "delta": json.dumps(ARGUMENTS)},
        {"type": "response.completed", "response": whole},
    ]


def _anthropic(text):
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    tool = {"type": "tool_use", "id": "c1", "name": "weather", "input": {}}
    begun = {"id": "r1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    content = [{"type": "text", "text": text}, tool | {"input": ARGUMENTS}]
    whole = begun | {
        "content": content,
        "stop_reason": "tool_use",
        "usage": usage | {"output_tokens": OUTPUT},
    }

    def delta(index, kind, **fields):
        return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **fields}}

    return whole, [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        delta(0, "text_delta", text=text[:3]),
        {"type": "ping"},
        delta(0, "text_delta", text=text[3:]),
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": tool},
        delta(1, "input_json_delta", partial_json='{"city":'),
        delta(1, "input_json_delta", partial_json=' "Kyoto"}'),
        {"type": "content_block_stop", "index": 1},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"input_tokens": None, "output_tokens": OUTPUT},
        },
        {"type": "message_stop"},
    ]


def _gemini(text):
    usage = {
        "promptTokenCount": INPUT,
        "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": OUTPUT - REASONING,
        "thoughtsTokenCount": REASONING,
        "totalTokenCount": INPUT + OUTPUT,
    }
    tool = {"functionCall": {"id": "c1", "name": "weather", "args": ARGUMENTS}}

    def piece(*parts, last=False):
        candidate = {"content": {"role": "model", "parts": list(parts)}}
        return {
            "candidates": [candidate | ({"finishReason": "STOP"} if last else {})],
            "usageMetadata": usage if last else {"promptTokenCount": INPUT, "totalTokenCount": INPUT},
            "modelVersion": "m",
            "responseId": "r1",
        }

    events = [piece({"text": text[:3]}), piece({"text": text[3:]}), piece(tool, last=True)]
    return piece({"text": text}, tool, last=True), events


_ANSWERS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}


def answer(api, text="Let me look."):
    return _ANSWERS[api](text)[0]


def answer_events(api, text="Let me look."):
    return _ANSWERS[api](text)[1]


_PIXEL = "iVBORw0KGgr7/w=="
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
_TOOL = {"name": "weather", "description": "Today's weather."}
_SYSTEM, _ASKED, _RESULT = "Be brief.", "Weather here?", "Rain"
_URL = f"data:image/png;base64,{_PIXEL}"
CONVERSATION = ["tools", "system", "user", "assistant", "tool"]
REQUESTS = {
    "chat": {
        "model": "m",
        "max_tokens": 50,
        "tools": [{"type": "function", "function": _TOOL | {"parameters": _SCHEMA}}],
        "messages": [
            {"role": "system", "content": _SYSTEM},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": _ASKED},
                    {"type": "image_url", "image_url": {"url": _URL}},
                ],
            },
            answer("chat")["choices"][0]["message"],
            {"role": "tool", "tool_call_id": "c1", "content": _RESULT},
        ],
    },
    "responses": {
        "model": "m",
        "max_output_tokens": 50,
        "tools": [_TOOL | {"type": "function", "parameters": _SCHEMA, "strict": False}],
        "instructions": _SYSTEM,
        "input": [
            {
                "role": "user",
                "content": [
                    {"type": "input_text", "text": _ASKED},
                    {"type": "input_image", "image_url": _URL},
                ],
            },
            {"type": "reasoning", "id": "i0", "summary": []},
            *answer("responses")["output"],
            {"type": "function_call_output", "call_id": "c1", "output": _RESULT},
        ],
    },
    "anthropic": {
        "model": "m",
        "max_tokens": 50,
        "tools": [_TOOL | {"input_schema": _SCHEMA, "cache_control": {"type": "ephemeral"}}],
        "system": [{"type": "text", "text": _SYSTEM, "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": _ASKED},
                    {
                        "type": "image",
                        "source": {"type": "base64", "media_type": "image/png", "data": _PIXEL},
                    },
                ],
            },
            {"role": "assistant", "content": answer("anthropic")["content"]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": _RESULT}]},
        ],
    },
    "gemini": {
        "generationConfig": {"maxOutputTokens": 50},
        "tools": [{"functionDeclarations": [_TOOL | {"parametersJsonSchema": _SCHEMA}]}],
        "systemInstruction": {"parts": [{"text": _SYSTEM}]},
        "contents": [
            {
                "role": "user",
                "parts": [{"text": _ASKED}, {"inlineData": {"mimeType": "image/png", "data": _PIXEL}}],
            },
            answer("gemini")["candidates"][0]["content"],
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "weather", "response": {"result": _RESULT}}}],
            },
        ],
    },
}
"""The next request of the same conversation: an image, the tool call above, and the tool's result."""
