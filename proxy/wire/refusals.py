"""The proxy's own errors, in the shape that each API's clients understand."""

import json

from memtoll.proxy.wire.types import Api
from memtoll.proxy.wire.values import Object

# Each status's name at OpenAI, at Anthropic and at Google.
_KINDS = {
    400: ("invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "authentication_error", "UNAUTHENTICATED"),
    402: ("insufficient_quota", "billing_error", "FAILED_PRECONDITION"),
    403: ("permission_error", "permission_error", "PERMISSION_DENIED"),
    404: ("invalid_request_error", "not_found_error", "NOT_FOUND"),
    413: ("invalid_request_error", "request_too_large", "INVALID_ARGUMENT"),
    500: ("server_error", "api_error", "INTERNAL"),
    502: ("server_error", "api_error", "UNAVAILABLE"),
    503: ("server_error", "api_error", "UNAVAILABLE"),
    504: ("server_error", "timeout_error", "DEADLINE_EXCEEDED"),
}


def _error(api: Api, status: int, code: str, message: str) -> Object:
    openai, anthropic, google = _KINDS.get(status) or _KINDS[500 if status >= 500 else 400]
    if api == "anthropic":
        return {"type": "error", "error": {"type": anthropic, "message": message, "code": code}}
    if api == "gemini":
        return {
            "error": {"code": status, "message": message, "status": google, "details": [{"reason": code}]}
        }
    return {"error": {"message": message, "type": openai, "param": None, "code": code}}


def error_body(api: Api, status: int, code: str, message: str) -> bytes:
    """A JSON body. `code` is a short name for programs to match."""
    return json.dumps(_error(api, status, code, message)).encode()


def error_event(api: Api, code: str, message: str) -> bytes:
    """An event that makes the API's SDK raise. Send it only between events."""
    error = _error(api, 502, code, message)
    if api == "responses":
        error |= {"type": "error", "code": code, "message": message, "param": None}
    name = b"event: error\n" if api in ("anthropic", "responses") else b""
    return name + b"data: " + json.dumps(error).encode() + b"\n\n"
