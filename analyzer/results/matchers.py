"""Ways to compare an answer with the expected one. A new one is a function and a line in `MATCHERS`."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, Protocol

from memtoll.analyzer.tables.values import number, text_of
from memtoll.proxy.common.words import mentions, normalise

_NO_ANSWER = {"", "null", "none", "n/a", "unknown", "i don't know", "i do not know"}
_NO_ANSWER |= {"不明", "わかりません", "未知"}
_SOURCE = (
    r"(the|our|my|your|these) ((given|provided) )?(conversation|note|history|context|record|memor(y|ie))s?"
)
# The whole answer must be one of these: "I don't know, but perhaps Rex" is a guess.
_ABSTENTION = re.compile(
    r"((i'm )?sorry,? (but )?)?("
    r"i (don't|do not) (know|have (that|this|the|enough|any) information)|i (can't|cannot) (tell|say|answer)"
    r"|((it|that|this)('s| is| was) )?not (mentioned|stated|specified|known|answerable)"
    r"|(there is )?(no|not enough) information( (is )?available)?|cannot be determined"
    rf"|{_SOURCE} (does|do)(n't| not) (say|mention|specify)"
    rf")( (about )?(that|this|it))?( (in|from) {_SOURCE})?"
)
_TRUTHS = {"true": True, "yes": True, "はい": True, "false": False, "no": False, "いいえ": False}
_FIGURES = re.compile(r"-?(?!0\d)\d[\d., ]*(?:e[-+]?\d+)?")  # 007 is a code
_PLAIN_NUMBER = re.compile(r"-?(?!0\d)([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?", re.ASCII)
# 1.10 may be a version and 1.000 a thousand, so their zeros stay.
_NO_VALUE = re.compile(r",|\.(?!000$)0+$")
_STOPS = ".。! "
_WRAPPED = re.compile(r"""\*\*(.+)\*\*|`(.+)`|"(.+)"|“(.+)”|「(.+)」""")
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w.])[-−][$€£¥]?)?(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:e[-+]?\d{1,3}(?!\d))?|\.\d+)",
    re.ASCII,
)


class Tolerances(Protocol):
    """How far a number may be from the expected one."""

    @property
    def tolerance(self) -> float: ...

    @property
    def relative_tolerance(self) -> float: ...


class NoTolerance(NamedTuple):
    tolerance: float = 0.0
    relative_tolerance: float = 0.0


def is_blank(answer: Any) -> bool:
    """Whether it is no answer, or says only that there is none."""
    text = normalise(text_of(answer)).rstrip(".。").replace("’", "'")
    return answer in ([], {}) or text in _NO_ANSWER or bool(_ABSTENTION.fullmatch(text))


def number_in(value: Any) -> Decimal | None:
    """The one number that a value holds, as in "1,200.50 yen". None if it holds none, or several."""
    text = value if isinstance(value, str) else "" if isinstance(value, list | dict) else text_of(value)
    found = list(_NUMBER.finditer(normalise(text)))
    if len(found) != 1:
        whole = number(text, ",")  # such as 12,5 or 1 200, which can be read in no other way
        return None if whole is None else Decimal(repr(whole))
    return Decimal(found[0]["digits"].replace(",", "")) * (-1 if found[0]["minus"] else 1)


def _exact(answer: Any, expected: Any, rule: Tolerances) -> bool:
    """As text, since a CSV has no types. But a JSON number has no spelling, so 1200 is also "1,200.00"."""
    if isinstance(answer, list) and isinstance(expected, str) and ";" in expected:
        expected = _items(expected)
    texts = text_of(answer), text_of(expected)
    if {int, float} & {type(answer), type(expected)} and all(_FIGURES.fullmatch(normalise(t)) for t in texts):
        return number_in(answer) == number_in(expected)
    return texts[0] == texts[1]


def _bare(text: str) -> str:
    """Normalised, without the full stop, quotes or bold type that a plain answer may come in."""
    text = normalise(text)
    bare = text.rstrip(_STOPS)
    while wrapped := _WRAPPED.fullmatch(bare):
        bare = next(filter(None, wrapped.groups())).rstrip(_STOPS)
    return bare or text


def _normalised(answer: Any, expected: Any, rule: Tolerances, first_rules: bool = False) -> bool:
    if isinstance(answer, list) and isinstance(expected, str) and ";" in expected:
        expected = _items(expected)
    if isinstance(answer, list) and isinstance(expected, list):
        pairs = zip(answer, expected, strict=False)
        return len(answer) == len(expected) and all(_normalised(*pair, rule, first_rules) for pair in pairs)
    given, wanted = map(normalise if first_rules else _bare, (text_of(answer), text_of(expected)))
    if bool in (type(answer), type(expected)):
        return given in _TRUTHS and _TRUTHS[given] == _TRUTHS.get(wanted)
    if not first_rules and _PLAIN_NUMBER.fullmatch(given) and _PLAIN_NUMBER.fullmatch(wanted):
        given, wanted = _NO_VALUE.sub("", given), _NO_VALUE.sub("", wanted)
    return given == wanted or _exact(answer, expected, rule)


def _contains(answer: Any, expected: Any, rule: Tolerances) -> bool:
    """A list asks for every item."""
    return all(mentions(text_of(answer), text_of(item)) for item in _items(expected) or [expected])


def _any(answer: Any, expected: Any, rule: Tolerances) -> bool:
    """A list gives alternatives."""
    return any(_normalised(answer, item, rule) for item in _items(expected))


def _items(expected: Any) -> list[Any]:
    """A table writes a list with semicolons."""
    if isinstance(expected, str):
        return [item for item in map(str.strip, expected.split(";")) if item]
    return expected if isinstance(expected, list) else [expected]


def _regex(answer: Any, expected: Any, rule: Tolerances) -> bool:
    return re.search(_pattern(expected), text_of(answer)) is not None


def _pattern(expected: Any) -> str:
    # A table's cell such as [12] was read as a list.
    return json.dumps(expected, separators=(",", ":")) if isinstance(expected, list) else text_of(expected)


def _number(answer: Any, expected: Any, rule: Tolerances) -> bool:
    given, wanted = number_in(answer), number_in(expected)
    if given is None or wanted is None:
        return False
    slack = max(Decimal(str(rule.tolerance)), Decimal(str(rule.relative_tolerance)) * abs(wanted))
    return abs(given - wanted) <= slack


MATCHERS: dict[str, Callable[[Any, Any, Tolerances], bool]] = {
    "exact": _exact,
    "normalised": _normalised,
    "contains": _contains,
    "any": _any,
    "regex": _regex,
    "number": _number,
}
FIRST_MATCHERS = MATCHERS | {"normalised": partial(_normalised, first_rules=True)}
"""For a study that release 0.1.0 locked, whose scores must not move."""


def unusable(expected: Any, match: str) -> str | None:
    """Why no answer could be matched against `expected` in this way, if so."""
    if match == "number" and number_in(expected) is None:
        return "is not one number. Write it as 1234.5"
    if match == "regex":
        try:
            re.compile(_pattern(expected))
        except re.error as error:
            return f"is not a regular expression ({error}). Mend it"
    return None
