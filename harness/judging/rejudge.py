"""Scoring stored answers again with one judge.

Invariants:
- Neither a prompt, its tags nor its place in the order shows the arm. Equal answers are judged once.
- Verdicts are kept beside the stored scores, in a run of their own, and replace nothing.
- A call that fails, or a reply with no verdict, leaves its answer without one.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import xxhash

from memtoll.analyzer.db.answers import Answer
from memtoll.harness.batch import Batch, answered_calls, send_batch
from memtoll.harness.ownwork.agents.gateway import CallFailed, Gateway, Model
from memtoll.harness.ownwork.prompts import default_text
from memtoll.harness.ownwork.scoring.answers import without_reasoning
from memtoll.harness.ownwork.scoring.scorer import judge_prompt, judge_verdict
from memtoll.proxy.accounting.tokens import count_tokens
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.rules import purposes
from memtoll.proxy.server.budget import Budget
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.store.records import Verdicts
from memtoll.proxy.store.writer import add_to_run
from memtoll.proxy.wire.types import Usage

_FRAMING_TOKENS = 7
_VERDICT_TOKENS = 10
_LONGEST_RUN_NAME = 100


@dataclass(frozen=True)
class Judge:
    model: Model
    template: str

    @property
    def name(self) -> str:
        """The model's. With another prompt or other parameters it is another judge, and has a suffix."""
        if self.template == default_text("judge") and not self.model.parameters:
            return self.model.name
        settings = json.dumps([self.template, self.model.parameters], sort_keys=True)
        return f"{self.model.name}-{xxhash.xxh3_64_hexdigest(settings.encode())[:6]}"

    @property
    def run(self) -> str:
        return "judge-" + re.sub(r"[^\w.-]+", "-", self.name)[-_LONGEST_RUN_NAME:]


@dataclass(frozen=True)
class Undecided:
    """What a judge has yet to decide, by the answers' ids."""

    prompts: dict[str, str]
    empty: set[str]
    """These are wrong, and need no call."""

    def usages(self) -> list[Usage]:
        """An estimate for each call, which allows nothing for reasoning."""
        return [
            Usage(input_tokens=count_tokens(prompt) + _FRAMING_TOKENS, output_tokens=_VERDICT_TOKENS)
            for prompt in self.prompts.values()
        ]


def work_left(judge: Judge, answers: Iterable[Answer], verdicts: Mapping[str, bool]) -> Undecided:
    """Task by task in no set order, so that a cap cuts every arm and every part of the tasks alike."""
    work = Undecided({}, set())
    for answer in sorted(answers, key=lambda each: (xxhash.xxh3_64_intdigest(each.task.encode()), each.id)):
        if answer.id in verdicts:
            continue
        if given := without_reasoning(answer.output).strip():
            work.prompts[answer.id] = judge_prompt(judge.template, answer.question, answer.expected, given)
        else:
            work.empty.add(answer.id)
    return work


def rejudge(
    judge: Judge,
    work: Undecided,
    config: ProxyConfig,
    *,
    workers: int,
    progress: Callable[[int, int, Budget], None],
    notify: Callable[[Notice], None],
) -> Batch[bool]:
    """Ask the judge, and put its verdicts on the tape."""
    recorded = Counter(
        json.loads(call.request)["messages"][0]["content"] for call in answered_calls(config.store, judge.run)
    )

    def ask(gateway: Gateway, prompt: str) -> bool:
        # Recorded replies come first, and are free. If none holds a verdict, the judge is asked once more.
        for _ in range(recorded[prompt] + 1):
            reply = gateway.chat(judge.model, prompt, purposes.JUDGE)
            try:
                return judge_verdict(reply)
            except CallFailed:
                continue
        raise CallFailed(
            f'The reply held no {{"correct": true or false}}: {reply[:100]!r}', this_task_only=True
        )

    ids, prompts = list(work.prompts), list(work.prompts.values())
    batch = send_batch(
        replace(config, run=judge.run), prompts, ask, workers=workers, progress=progress, notify=notify
    )
    correct = {ids[position]: verdict for position, verdict in batch.results.items()}
    if correct := correct | dict.fromkeys(work.empty, False):
        add_to_run(config.store, Verdicts(run=judge.run, judge=judge.name, correct=correct))
    return batch
