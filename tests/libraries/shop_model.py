"""A stand-in model for the shop's agents, which also plays mem0's hosted service. It labels what it logs."""

import json
import re
from collections import defaultdict

from tests.support.metered import Answer, Metered, text_of
from tests.support.upstream import Reply

_TOLD = re.compile(r"My (colour|town) is (\w+)\.")
_KNOWN = re.compile(r"(?:My|The customer's) colour is (\w+)")


def _facts(text):
    return [f"The customer's {what} is {value}." for what, value in dict(_TOLD.findall(text)).items()]


def _reply(body):
    texts = [text_of(message) for message in body["messages"]]
    whole, last, has_result = "\n".join(texts), texts[-1], body["messages"][-1]["role"] == "tool"
    tools = [tool["function"]["name"] for tool in body.get("tools") or ()]
    if "bicycle shop" not in texts[0]:
        return _extraction(body, whole.split("## New Messages")[-1], tools, has_result)
    if not has_result and "manage_memory" in tools and (facts := _facts(last)):
        return Answer("", [("manage_memory", {"content": facts[0]})], "turn")
    if not has_result and "look_back" in tools and "?" in last:
        return Answer("", [("look_back", {"query": "colour"})], "turn")
    known = _KNOWN.search(whole)
    return Answer(known[1] if known and "What is my" in whole else "Thank you.")


def _extraction(body, text, tools, has_result):
    facts = [] if has_result else _facts(text)
    if body.get("compacts"):
        return Answer(" ".join(facts), kind="own")
    if "Memory" in tools:
        return Answer("Done.", [("Memory", {"content": fact}) for fact in facts], "own")
    if "add_memory" in tools:
        return Answer("Done.", [("add_memory", {"memory": " ".join(facts)})] if facts else (), "own")
    if body.get("response_format"):
        return Answer(json.dumps({"memory": [{"id": "0", "text": fact} for fact in facts]}), kind="own")
    return Answer(f"<facts>{''.join(f'<fact>{fact}</fact>' for fact in facts)}</facts>", kind="own")


class ShopModel(Metered):
    def __init__(self):
        super().__init__(_reply)
        self.service_calls = 0
        self._hosted = defaultdict(list)

    def serve(self, request):
        if request.method == "GET":
            return Reply({"org_id": "o", "project_id": "p", "user_email": "shop@example.test"})
        if "/memories/" in request.path:
            return self._service(request.json)
        if "/responses" in request.path:
            return self._respond(request.json, request.path.endswith("/compact"))
        return super().serve(request)

    def _service(self, body):
        self.service_calls += 1
        if "query" in body:
            return Reply({"results": [{"memory": fact} for fact in self._hosted[body["filters"]["user_id"]]]})
        self._hosted[body["user_id"]] += _facts(json.dumps(body["messages"]))
        return Reply({"status": "PENDING"})

    def _respond(self, body, compacts):
        """The Responses API, billed as the chat completion that says the same."""
        messages = [{"role": "system", "content": body.get("instructions")}]
        for item in body["input"]:
            messages.append({"role": "user", "content": item.get("encrypted_content")} | item)
        chat = self._chat("", {"model": body["model"], "messages": messages, "compacts": compacts}).body
        text, usage = chat["choices"][0]["message"]["content"] or "", chat["usage"]
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        if compacts:
            item = {"type": "compaction", "encrypted_content": text}
        counts = {
            "input_tokens": usage["prompt_tokens"],
            "output_tokens": usage["completion_tokens"],
            "total_tokens": usage["total_tokens"],
            "input_tokens_details": usage["prompt_tokens_details"],
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        head = {"id": chat["id"], "object": "response", "model": body["model"], "status": "completed"}
        return Reply(head | {"output": [{"id": f"item_{chat['id']}", **item}], "usage": counts})
