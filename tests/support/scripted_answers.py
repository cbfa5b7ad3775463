"""What the scripted model says: a BFCL data folder's answer key, and one reply for every memory."""

import ast
import json
import zlib
from collections import defaultdict
from pathlib import Path

LESSON = "List a folder before changing anything in it."
# One object with every key that any of EvoMemBench's memories looks for in a reply.
MEMORY_REPLY = {
    **dict.fromkeys(["reasoning", "error_identification", "root_cause_analysis", "correct_approach"], LESSON),
    **dict.fromkeys(["key_insight", "agent_planning", "agent_experience", "workflow", "guidance"], LESSON),
    **{key: [LESSON] for key in ["concepts", "key_extracts", "strategic", "operational", "keywords", "tags"]},
    "operations": [{"type": "ADD", "section": "verification_checklist", "content": LESSON}],
    "memory": [{"id": "0", "text": LESSON}],
    "selected_indices": [1],
    "context": LESSON,
    "should_evolve": False,
    "add_nodes": [],
    "add_edges": [],
    "flush_ops": [],
    "fold_ops": [],
}


def memory_reply(prompt):
    if "'success' or 'fail'" in prompt:
        return "success"
    if "# Memory Item" in prompt:
        return f"# Memory Item 1\n## Title Look first\n## Description {LESSON}\n## Content {LESSON}"
    if "Python function" in prompt[:200]:
        return f'```python\ndef look_first(folder: str) -> str:\n    """{LESSON}"""\n    return folder\n```'
    return json.dumps(MEMORY_REPLY)


def embedding(text, size):
    """A bag of hashed words. As with a real model, even unrelated texts are somewhat alike."""
    vector = [0.0] * size
    for word in text.lower().split() or [""]:
        vector[zlib.crc32(word.encode()) % size] += 1
    vector[0] += sum(value * value for value in vector) ** 0.5
    length = sum(value * value for value in vector) ** 0.5
    return [round(value / length, 6) for value in vector]


def _lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


class AnswerKey:
    """The right calls for each turn of the multi-turn tasks in `folder`, found by the user's words."""

    def __init__(self, folder, slip=0):
        self._slip = slip
        self._turns = defaultdict(list)
        for answers in sorted(Path(folder, "possible_answer").glob("*multi_turn_[ob]*.json")):
            truths = {row["id"]: row["ground_truth"] for row in _lines(answers)}
            for task in _lines(Path(folder, answers.name)):
                questions = [turn[-1]["content"] if turn else "" for turn in task["question"]]
                for number, calls in enumerate(truths[task["id"]]):
                    self._turns[questions[number]].append((questions[:number], calls))

    def next_call(self, asked, calls_made, tools):
        """The turn's next (name, arguments), or None at its end. `asked` is the user's messages so far."""
        # Injected memory follows the question, and may quote earlier ones.
        found = (known for known in self._turns if known and known in asked[-1])
        question = min(found, key=lambda known: (asked[-1].index(known), -len(known)), default=None)
        if question is None or (self._slip and zlib.crc32(asked[-1].encode()) % self._slip == 0):
            return None
        history = "\n".join(asked[:-1])
        _, calls = max(
            self._turns[question],
            key=lambda turn: sum(1 if earlier in history else -1 for earlier in turn[0]),
        )
        if calls_made >= len(calls):
            return None
        call = ast.parse(calls[calls_made], mode="eval").body
        names = list(tools.get(call.func.id, {}).get("properties", {}))
        arguments = [
            *zip(names, call.args, strict=False),
            *((word.arg, word.value) for word in call.keywords),
        ]
        return call.func.id, json.dumps({name: ast.literal_eval(value) for name, value in arguments})
