"""A stand-in gateway that keeps its own bill, and sets off each fault as a chosen request arrives."""

import json
import random
import threading
import time

from tests.support.upstream import Reply, chat_events, chat_reply, stream_reply

CALL_USD = 0.11
"""100 tokens in and 10 out, at $1,000 a million."""
OUTAGES = ("429", "500", "503", "401", "reset", "error in a 200", "error event", "stream cut short")


def _outage(kind, request):
    """Each error quotes the caller's key, as some gateways do."""
    error = {"error": {"message": f"No capacity for {request.headers['Authorization']}"}}
    if kind.isdigit():
        return Reply(error, int(kind))
    if kind == "reset":
        return Reply(reset=True)
    if kind == "error in a 200":
        return Reply(error)
    ending = [f"data: {json.dumps(error)}\n\n".encode()] if kind == "error event" else []
    return stream_reply(chat_events("partial")[:1] + ending)


class Gateway:
    def __init__(self):
        self.paid = {}
        """The prompt of each answer that it billed, by the answer's id."""
        self.due = {}
        """By the number of a request: the name of an outage, or a function to call."""
        self.outages = self.requests = 0
        self._lock = threading.Lock()

    def answer(self, request):
        prompt = request.json["messages"][0]["content"]
        with self._lock:
            self.requests += 1
            name, fault = f"answer-{self.requests}-", self.due.pop(self.requests, None)
            if isinstance(fault, str):
                self.outages += 1
                return _outage(fault, request)
            self.paid[name] = prompt
        if fault:
            fault()
        draw = random.Random(prompt)
        time.sleep(draw.uniform(0.01, 0.06))
        is_right = draw.random() < (0.8 if prompt.startswith("notes") else 0.4)
        text = ("right " if is_right else "wrong ") + draw.randbytes(3000).hex()  # so that the tape grows
        if request.json["stream"]:
            return stream_reply([event.replace(b"chat-1", name.encode()) for event in chat_events(text)])
        return Reply(chat_reply(text).body | {"id": name})
