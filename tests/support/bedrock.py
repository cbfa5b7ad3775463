"""Bedrock's streams, as bytes. The hook's tests have boto3 itself read them."""

import base64
import json
import zlib

SONNET = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"


def _checked(data):
    return data + zlib.crc32(data).to_bytes(4)


def frame(name, payload, kind="event"):
    headers = b""
    for key, value in {":message-type": kind, f":{kind}-type": name}.items():
        headers += len(key).to_bytes(1) + key.encode() + b"\x07" + len(value).to_bytes(2) + value.encode()
    rest = headers + json.dumps(payload).encode()
    return _checked(_checked((len(rest) + 16).to_bytes(4) + len(headers).to_bytes(4)) + rest)


def chunks(*events):
    """A model's own events, as `invoke-with-response-stream` wraps them."""
    wrapped = ({"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in events)
    return b"".join(frame("chunk", event) for event in wrapped)


def converse_events():
    """Some text and a tool call, for 2,000 tokens in and 100 out."""

    def delta(index, **content):
        return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": content})

    use = {"toolUse": {"toolUseId": "1", "name": "recall"}}
    return [
        frame("messageStart", {"role": "assistant"}),
        delta(0, text="hel"),
        delta(0, text="lo"),
        frame("contentBlockStart", {"contentBlockIndex": 1, "start": use}),
        delta(1, toolUse={"input": '{"of":'}),
        delta(1, toolUse={"input": '"tea"}'}),
        frame("messageStop", {"stopReason": "tool_use"}),
        frame("metadata", {"usage": {"inputTokens": 2000, "outputTokens": 100, "totalTokens": 2100}}),
    ]
