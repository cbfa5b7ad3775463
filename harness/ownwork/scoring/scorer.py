"""Scoring one output: a verdict for each field, and for each failed field its reason.

Invariant: nothing here knows the arm, so every arm is scored alike.
"""

import inspect
import json
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from memtoll.analyzer.results.matchers import FIRST_MATCHERS, MATCHERS, is_blank, number_in, unusable
from memtoll.harness.ownwork.agents.gateway import CallFailed
from memtoll.harness.ownwork.inputs.columns import text_of
from memtoll.harness.ownwork.inputs.material import Material
from memtoll.harness.ownwork.inputs.tasks import Task
from memtoll.harness.ownwork.prompts import escape_markers, fill
from memtoll.harness.ownwork.scoring.answers import answers_in, find_object, without_reasoning
from memtoll.harness.ownwork.settings import Match, ScoringSettings
from memtoll.harness.ownwork.usercode import UserCode
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.settings import did_you_mean

JUDGE = "judge"
NO_ANSWER = "(No answer is known. A right answer says so, and does not guess.)"
"""The reference of a field whose expected value is null."""
_DECLINED = "I do not know."

Reason = Literal["blank", "wrong", "stale", "unparsable"]


@dataclass(frozen=True)
class FieldVerdict:
    score: float
    reason: Reason | None = None
    """None for a field that is right."""


def user_functions(scoring: ScoringSettings, folder: Path) -> dict[str, UserCode]:
    rules = (scoring, *scoring.fields.values())
    return {rule.match: UserCode(rule.match, folder) for rule in rules if ":" in rule.match}


def expected_text(task: Task) -> str:
    """The answer key, for a person or a judge to read."""
    expected = {field: key.expected for field, key in task.keys.items()}
    if len(expected) > 1:
        return json.dumps(expected, ensure_ascii=False, default=str)
    return _reference(*expected.values())


def _reference(expected: Any) -> str:
    return NO_ANSWER if expected is None else text_of(expected)


def check_scoring(scoring: ScoringSettings, material: Material, plain: bool = False) -> None:
    """Refuse, before any money is spent, what could only fail every answer."""
    known = [*MATCHERS, JUDGE]
    for rule in (scoring, *scoring.fields.values()):
        if rule.match not in known and ":" not in rule.match:
            raise InputError(
                f"[scoring] has the unknown match {rule.match!r}.{did_you_mean(rule.match, known)} "
                f"Give one of {', '.join(known)}, or your own as module:function."
            )
    tasks = [task for split in material.splits.values() for task in split.values()]
    fields = dict.fromkeys(field for task in tasks for field in task.keys)
    if unknown := scoring.fields.keys() - fields:
        field = min(unknown)
        hint = did_you_mean(field, fields) or f" The tasks' fields are {', '.join(fields)}."
        raise InputError(f"[scoring.fields] names {field!r}, which no task expects.{hint}")
    for task in tasks:
        if plain and len(task.keys) > 1:
            raise InputError(
                f"{material.places[task.id]}: the task has {len(task.keys)} fields, and plain words can "
                'answer only one. Split the task, or remove answers = "plain".'
            )
        for field, key in task.keys.items():
            if key.expected is not None and (why := unusable(key.expected, scoring.of(field).match)):
                raise InputError(f"{material.places[task.id]}: the expected {field} {key.expected!r} {why}.")


@dataclass(frozen=True)
class Scorer:
    scoring: ScoringSettings
    functions: Mapping[str, UserCode]
    judge_prompt: str
    ask_judge: Callable[[str, str], str]
    """Takes the prompt and the task's id."""
    first_rules: bool = False
    """Match as release 0.1.0 did."""

    def verdicts(self, task: Task, output: str) -> dict[str, FieldVerdict]:
        """Raises `CallFailed` if a judge gives no verdict."""
        answers = answers_in(output, list(task.keys))
        if answers is None:
            return dict.fromkeys(task.keys, FieldVerdict(0.0, "unparsable"))
        return {field: self._verdict(task, field, answers.get(field), output) for field in task.keys}

    def _verdict(self, task: Task, field: str, answer: Any, output: str) -> FieldVerdict:
        key, rule = task.keys[field], self.scoring.of(field)
        if rule.match in self.functions:
            score = self._by_function(self.functions[rule.match], task, field, answer, output)
        elif key.expected is None:
            # Saying nothing at all, as a model that ran out of tokens does, is not saying "I do not know".
            score = float(is_blank(answer) and bool(without_reasoning(output).strip()))
            if rule.match == JUDGE and not is_blank(answer):  # there are many ways to say it
                score = self._by_judge(task, field, answer)
        elif answer is None:
            # The key may itself say, in a sentence, that there is no answer.
            asks_judge = rule.match == JUDGE and without_reasoning(output).strip()
            score = self._by_judge(task, field, _DECLINED) if asks_judge else 0.0
        elif rule.match == JUDGE:
            score = self._by_judge(task, field, answer)
        else:
            matchers = FIRST_MATCHERS if self.first_rules else MATCHERS
            # The other spelling counts as text alone, since `2,125` read as a number may be another one.
            as_text = FIRST_MATCHERS["contains" if rule.match == "contains" else "normalised"]
            is_spelled_so = bool(key.also) and as_text(text_of(answer), key.also, rule)
            score = float(matchers[rule.match](answer, key.expected, rule) or is_spelled_so)
        return FieldVerdict(score, None if score == 1 else _reason(answer, key.stale, rule))

    def _by_function(self, code: UserCode, task: Task, field: str, answer: Any, output: str) -> float:
        function = code.load()
        extras = {"field": field, "prompt": task.query.text, "output": output}
        with code.explain_errors(f"on the task {task.id!r}"):
            wanted = inspect.signature(function).parameters
            score = function(
                answer, task.keys[field].expected, **{k: v for k, v in extras.items() if k in wanted}
            )
        if getattr(score, "ndim", None) == 0:  # NumPy's
            score = score.item()
        if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
            raise MemtollError(
                f"{code.reference} returned {repr(score)[:60]} on the task {task.id!r}. "
                "Make it return True, False or a number from 0 to 1."
            )
        return float(score)

    def _by_judge(self, task: Task, field: str, answer: Any) -> float:
        expected = _reference(task.keys[field].expected)
        prompt = judge_prompt(self.judge_prompt, task.query.text, expected, text_of(answer), field)
        return float(judge_verdict(self.ask_judge(prompt, task.id)))


def judge_prompt(template: str, request: str, expected: str, answer: str, field: str = "answer") -> str:
    return escape_markers(fill(template, request=request, field=field, expected=expected, answer=answer))


def judge_verdict(reply: str) -> bool:
    """Raises `CallFailed` if the judge's reply holds none."""
    said = text_of((find_object(reply, ["correct"]) or {}).get("correct")).lower()
    if said not in ("true", "false"):
        raise CallFailed(
            'The judge gave no {"correct": true or false}. Change [judge] or its prompt, and rescore.',
            this_task_only=True,
        )
    return said == "true"


def _reason(answer: Any, stale: tuple[str, ...], rule: Match) -> Reason:
    if is_blank(answer):
        return "blank"
    if rule.match == "number" and number_in(answer) is None:
        return "unparsable"
    # Stale values are plain values, even where the expected one is a pattern or is read by a judge.
    ways = [rule.match] if rule.match in ("exact", "normalised", "number") else ["normalised", "contains"]
    return "stale" if any(MATCHERS[way](answer, old, rule) for old in stale for way in ways) else "wrong"
