"""The rule table, told as a history and two sets of tasks in one language."""

import datetime
import random
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from memtoll.harness.ownwork.demo import table
from memtoll.harness.ownwork.demo.table import FIELDS, ClientEvent, Question

LANGUAGES = ("en", "ja")
SMALLEST = len(table.HISTORY)

_FIRST_DAY = datetime.date(2025, 1, 6)
_DAYS_APART = 11
_LAST_DAY = _FIRST_DAY + datetime.timedelta(_DAYS_APART * SMALLEST)
# The reissued invoices date from after every client's first terms, and before any change.
_REISSUED = _FIRST_DAY + datetime.timedelta(_DAYS_APART * 11)

TermValue = int | str | bool
Row = dict[str, Any]


@dataclass(frozen=True)
class World:
    """The rows of the three input files, and what the job is."""

    instructions: str
    history: list[Row]
    dev: list[Row]
    test: list[Row]


@dataclass
class _Term:
    value: TermValue
    since: datetime.date = _FIRST_DAY
    records: list[str] = field(default_factory=list)


def generate(language: str = "en", size: int = SMALLEST, seed: int = 1) -> World:
    """`size` counts records. Those past the first twenty concern other clients, and change no answer."""
    text = (resources.files(__package__) / f"{language}.toml").read_text(encoding="utf-8")
    author = _Author(tomllib.loads(text), seed)
    history = [author.record(number, event) for number, event in enumerate(table.HISTORY)]
    dev = [author.task(f"dev-{number:02}", question) for number, question in enumerate(table.DEV, 1)]
    test = [author.task(f"test-{number:02}", question) for number, question in enumerate(table.TEST, 1)]
    history += [author.filler(number) for number in range(1, size - SMALLEST + 1)]
    return World(author.words["instructions"], sorted(history, key=lambda row: row["date"]), dev, test)


class _Author:
    def __init__(self, words: dict[str, Any], seed: int) -> None:
        self.words = words
        self._seed = seed
        self._random = random.Random(seed)
        self._jobs = self._shuffled(words["jobs"])
        self._chatter = self._shuffled(words["chatter"]["lines"])
        self._choices: dict[str, Sequence[TermValue]] = {
            "closing_day": table.CLOSING_DAYS,
            "payment_days": table.PAYMENT_DAYS,
            "recipient": words["people"],
            "po_required": (True, False),
        }
        families, trades = self._shuffled(words["families"]), self._shuffled(words["trades"])
        self._names = {
            client: words["name"].format(family=families[family], trade=trades[number % len(trades)])
            for number, (client, family) in enumerate(table.FAMILIES.items())
        }
        # For each client and field: every value that it has had, oldest first.
        self._terms: dict[str, dict[str, list[_Term]]] = {}
        for client in dict.fromkeys(event.client for event in table.HISTORY if event.client):
            self._terms[client] = {name: [_Term(self._new_value(client, name))] for name in FIELDS}

    def _shuffled(self, items: Sequence[str]) -> list[str]:
        return self._random.sample(items, len(items))

    def _new_value(self, client: str, name: str) -> TermValue:
        """A value that neither this client nor its look-alike has had, so that a mix-up shows."""
        kin = [other for other in self._terms if table.FAMILIES[other] == table.FAMILIES[client]]
        taken = [term.value for other in kin for term in self._terms[other][name]]
        free = [value for value in self._choices[name] if value not in taken]
        return self._random.choice(free) if free else not self._terms[client][name][-1].value

    def _clause(self, name: str, value: TermValue) -> str:
        key = name if name != "po_required" else "po_needed" if value else "po_not_needed"
        return str(self._random.choice(self.words["clauses"][key]).format(value=value))

    def _sentence(self, form: str, name: str, terms: Mapping[str, TermValue], **details: object) -> str:
        return form.format(
            company=self.words["company"].format(name=name),
            terms=self.words["separator"].join(self._clause(*term) for term in terms.items()),
            **details,
        )

    def record(self, number: int, event: ClientEvent) -> Row:
        day = _FIRST_DAY + datetime.timedelta(_DAYS_APART * number)
        row = {"id": f"r{number + 1:02}", "date": day.isoformat()}
        if event.kind == "chatter":
            return row | {"text": self._chatter.pop().format(number=self._random.randrange(12, 99))}
        told: dict[str, TermValue] = {}
        for name in event.fields:
            terms = self._terms[event.client][name]
            if event.kind == "exception":
                told[name] = self._new_value(event.client, name)
                continue
            if event.kind == "change":
                terms.append(_Term(self._new_value(event.client, name), day))
            terms[-1].records.append(row["id"])
            told[name] = terms[-1].value
        form, job = self.words["records"][event.kind], self._random.choice(self._jobs)
        return row | {"text": self._sentence(form, self._names[event.client], told, job=job)}

    def task(self, task: str, question: Question) -> Row:
        client = self._names[question.client]
        stated = {name: self._new_value(question.client, name) for name in question.stated}
        today = _LAST_DAY + datetime.timedelta(self._random.randrange(1, 40))
        as_of = _REISSUED if question.form == "reissue" else today
        form = self._random.choice(self.words["requests"][question.form])
        row: Row = {"id": task, "group": question.group, "trap": question.trap, "date": today.isoformat()}
        row["prompt"] = self._sentence(form, client, stated, job=self._jobs.pop(), date=_REISSUED)
        row |= {"expected": dict.fromkeys(FIELDS) | stated, "stale": {}, "evidence": {}, "cues": {}}
        for name, terms in self._terms.get(question.client, {}).items():
            *older, held = (term for term in terms if term.since <= as_of)
            if older:
                row["stale"][name] = [term.value for term in older]
            if name not in stated:
                row["expected"][name] = held.value
                row["evidence"][name] = held.records
                row["cues"][name] = [client, self.words["po_cue"] if name == "po_required" else held.value]
        return {key: value for key, value in row.items() if value != {}}

    def filler(self, number: int) -> Row:
        day = _FIRST_DAY + datetime.timedelta(self._random.randrange(_DAYS_APART * SMALLEST))
        family, trade = (self._random.choice(self.words[key]) for key in ("other_families", "trades"))
        client = self.words["name"].format(family=family, trade=trade)
        steady = random.Random(f"{self._seed} {client}")
        terms = {name: steady.choice(self._choices[name]) for name in FIELDS}
        text = self._sentence(self.words["records"]["other"], client, terms, number=1000 + number)
        return {"id": f"x{number:02}", "date": day.isoformat(), "text": text}
