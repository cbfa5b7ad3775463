"""A scripted stand-in model on loopback, for running real benchmarks with no real model.

    MEMTOLL_EVOMEMBENCH=CHECKOUT python -m tests.support.scripted [--fail-memory] [--slip N]

It prints its base URL, answers a request that offers tools from the benchmark's answer key, and treats any
other as a memory's call. `GET /stats` counts what it has been sent. The same request gets the same reply.
"""

import argparse
import json
import os
import threading
import time
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.scripted_answers import AnswerKey, embedding, memory_reply

CHECKOUT_VARIABLE = "MEMTOLL_EVOMEMBENCH"
IN_EPISODE = "In-Episode-Execution/INEP-EXEC"


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _tokens(value):
    return len(json.dumps(value)) // 4 + 1


class ScriptedModel(ThreadingHTTPServer):
    """Serves from a thread while used as a context manager. Without `data` it knows no answers."""

    request_queue_size = 128

    def __init__(self, data=None, *, port=0, fail_memory=False, slip=0, delay=0.0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.key = AnswerKey(data, slip) if data else None
        self.fail_memory = fail_memory
        self.delay = delay
        self.stats = Counter(requests=0, bytes=0, task=0, memory=0)
        self.lock = threading.Lock()
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def reply(self, messages, tools):
        """(text, None) or (None, (tool, arguments))."""
        if not tools:
            return memory_reply("\n".join(map(_text, messages))), None
        users = [place for place, message in enumerate(messages) if message.get("role") == "user"]
        made = sum(
            message.get("role") == "tool" or message.get("type") == "function_call_output"
            for message in messages[users[-1] :]
        )
        schemas = {
            spec["name"]: spec["parameters"] for spec in (tool.get("function", tool) for tool in tools)
        }
        call = self.key and self.key.next_call([_text(messages[place]) for place in users], made, schemas)
        return (None, call) if call else ("Done.", None)

    def chat(self, body):
        text, call = self.reply(body["messages"], body.get("tools"))
        message = {"role": "assistant", "content": text}
        if call:
            function = {"name": call[0], "arguments": call[1]}
            message["tool_calls"] = [
                {"id": f"call_{len(body['messages'])}", "type": "function", "function": function}
            ]
        sent, made = _tokens([body["messages"], body.get("tools")]), _tokens(message)
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}],
            "usage": {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made},
        }

    def responses(self, body):
        text, call = self.reply(body["input"], body.get("tools"))
        name = f"item_{len(body['input'])}"
        if call:
            item = {"type": "function_call", "call_id": name, "name": call[0], "arguments": call[1]}
        else:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {"type": "message", "role": "assistant", "content": content}
        sent, made = _tokens([body["input"], body.get("tools")]), _tokens(item)
        return {
            "object": "response",
            "status": "completed",
            "output": [{"id": name, "status": "completed", **item}],
            "usage": {"input_tokens": sent, "output_tokens": made, "total_tokens": sent + made},
        }

    def embeddings(self, body):
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        vectors = [embedding(text, body.get("dimensions") or 1024) for text in texts]
        return {
            "object": "list",
            "data": [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(vectors)],
            "usage": {"prompt_tokens": _tokens(texts), "total_tokens": _tokens(texts)},
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send(200, self.server.stats)

    def do_POST(self):
        model = self.server
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(raw)
        kind = "task" if body.get("tools") else "memory"
        with model.lock:
            model.stats.update({"requests": 1, "bytes": len(raw), kind: 1})
        time.sleep(model.delay)
        answer = {
            "/v1/chat/completions": model.chat,
            "/v1/responses": model.responses,
            "/v1/embeddings": model.embeddings,
        }.get(self.path)
        if answer is None:
            self._send(404, {"error": {"message": f"The scripted model does not serve {self.path}."}})
        elif kind == "memory" and model.fail_memory:
            self._send(400, {"error": {"message": "The scripted model was told to fail memory calls."}})
        else:
            self._send(200, {"id": uuid.uuid4().hex, "created": 0, "model": body["model"], **answer(body)})

    def _send(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Memtoll-Stand-In", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def evomembench_data():
    """The answer key's folder in the checkout that the environment names, if it names one."""
    checkout = os.environ.get(CHECKOUT_VARIABLE)
    return Path(checkout, IN_EPISODE, "bfcl_eval/data") if checkout else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", default=evomembench_data(), help="a bfcl_eval/data folder")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--fail-memory", action="store_true", help="answer every memory call with 400")
    parser.add_argument("--slip", type=int, default=0, metavar="N", help="do nothing in about 1 turn of N")
    parser.add_argument("--delay", type=float, default=0.0, metavar="SECONDS", help="wait before each reply")
    options = vars(parser.parse_args())
    if not options["data"]:
        parser.error(f"set {CHECKOUT_VARIABLE} to a checkout of EvoMemBench, or give --data")
    model = ScriptedModel(**options)
    print(model.base_url, flush=True)
    model.serve_forever()


if __name__ == "__main__":
    main()
