"""All that the stand-in knows of English and Japanese: how firms are named and invoice terms are put."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

_KANJI = "\u3005\u30a1-\u30fc\u3400-\u9fff"
_FIRM = re.compile(rf"((?:[A-Z]\w+ ){{1,4}})(?:Ltd|Inc|LLC|GmbH)\b|([{_KANJI}]{{1,12}})株式会社")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ONE_OFF = re.compile(r"this once|one-off|今回限り", re.IGNORECASE)
_LESSON = re.compile(r"correct|change|instead|mistake|訂正|変更|誤り", re.IGNORECASE)
_TERMS = {
    "closing_day": r"(?:closing day is|close their books on) the (\d+)th|締め日は(\d+)日|(\d+)日締め",
    "payment_days": r"(?:pay within|payment term is) (\d+) days|支払(?:い|期限)は(\d+)日(?:以内|後)",
    "recipient": rf"(?:invoice goes to|recipient is) ([A-Z]\w+ [A-Z]\w+)|(?:宛先|送付先)は([{_KANJI}]+)様",
    "po_required": r"(?:a|(no)) purchase-order number(?: is \w+)?|注文番号[はが]?(?:必要|必須|(不要|なし))",
}
KNOWN_TERMS = frozenset(_TERMS)


@dataclass(frozen=True)
class Statement:
    term: str
    value: int | str | bool
    words: str


@dataclass(frozen=True)
class ParsedLine:
    text: str
    firm: str
    """As written, or empty."""
    name: str
    """`firm` without its legal form."""
    date: str
    statements: tuple[Statement, ...]

    @property
    def is_one_off(self) -> bool:
        return _ONE_OFF.search(self.text) is not None

    @property
    def is_lesson(self) -> bool:
        return _LESSON.search(self.text) is not None


def _statement(term: str, found: re.Match[str]) -> Statement:
    said = next(filter(None, found.groups()), "")
    value = not said if term == "po_required" else int(said) if said.isdecimal() else said
    return Statement(term, value, found[0])


def read_line(text: str) -> ParsedLine:
    firm = _FIRM.search(text)
    found = {term: re.search(pattern, text) for term, pattern in _TERMS.items()}
    return ParsedLine(
        text=text.strip(),
        firm=firm[0] if firm else "",
        name=(firm[1] or firm[2]).strip() if firm else "",
        date=min(_DATE.findall(text), default=""),
        statements=tuple(_statement(term, match) for term, match in found.items() if match),
    )


def read_lines(text: str) -> list[ParsedLine]:
    return [read_line(line) for line in text.splitlines() if line.strip()]


def standing_terms(lines: Iterable[ParsedLine]) -> dict[str, dict[str, Statement]]:
    """For each firm, the latest statement of each term. One-off exceptions do not count."""
    firms: dict[str, dict[str, Statement]] = {}
    for line in lines:
        if line.firm and line.statements and not line.is_one_off:
            firms.setdefault(line.firm, {}).update({said.term: said for said in line.statements})
    return firms


def lines_about(name: str, lines: list[ParsedLine]) -> list[ParsedLine]:
    """The lines that name a firm. If there are none, those with a name that begins alike."""
    exact = [line for line in lines if line.name == name]
    start = name[: math.ceil(len(name) / 3)]
    return exact or [line for line in lines if start and line.name.startswith(start)]
