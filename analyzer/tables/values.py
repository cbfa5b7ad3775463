"""What a cell's text means: a number in either decimal convention, a verdict, or nothing."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from memtoll.proxy.common.text import composed, escape_surrogates

DecimalMark = Literal[".", ","]
MARKS: tuple[DecimalMark, ...] = (".", ",")

_MISSING = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil"}
_PASSED = (
    "true yes y t pass passed success succeeded successful ok correct solved resolved ✓ ✔ ☑ ✅ √ ○ ◯ 〇 ⭕"
)
_FAILED = "false no n f fail failed failure ng incorrect wrong unsolved unresolved ✗ ✘ ✕ ✖ ☒ ❌ ×"
# As spreadsheets in other languages write TRUE and FALSE, and as their users type them.
_PASSED_ABROAD = "wahr vrai verdadero verdadeiro vero waar истина ja oui sí はい 成功 合格 正解 是"
_FAILED_ABROAD = "falsch faux falso onwaar ложь nein non いいえ 失敗 失败 不合格 不正解 否"
_VERDICTS = dict.fromkeys(f"{_PASSED} {_PASSED_ABROAD}".split(), 1.0) | dict.fromkeys(
    f"{_FAILED} {_FAILED_ABROAD}".split(), 0.0
)
_SIMPLE = {mark: re.compile(rf"[0-9]+(?:[{mark}][0-9]+)?") for mark in MARKS}  # nearly every cell, and quick
_NUMBERS = {
    mark: re.compile(
        rf"([-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?) ?(%?)",
        re.ASCII,
    )
    for mark, group in zip(MARKS, reversed(MARKS), strict=True)
}


def _plain(text: str) -> str:
    """Lower case, without full-width forms, no-break spaces or emoji styling."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\ufe0f", "")
    return text.strip().lower()


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return _plain(cell) in _MISSING
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def verdict(cell: Any) -> float | None:
    """1 or 0 for true, yes, pass or ✓ and their opposites; None for anything else."""
    if isinstance(cell, bool):
        return float(cell)
    return _VERDICTS.get(_plain(cell)) if isinstance(cell, str) else None


def number(cell: Any, mark: DecimalMark) -> float | None:
    """The finite number that a cell holds if `mark` is its decimal mark. `85%` is 0.85."""
    if isinstance(cell, str) and _SIMPLE[mark].fullmatch(cell):
        value = float(cell.replace(mark, "."))
    elif isinstance(cell, int | float) and not isinstance(cell, bool):
        value = float(repr(cell))  # an integer too large for a float gives infinity this way
    elif isinstance(cell, str) and (found := _NUMBERS[mark].fullmatch(_plain(cell))):
        value = float(re.sub(rf"[^-+\de{mark}]", "", found[1]).replace(mark, ".")) / (100 if found[2] else 1)
    else:
        return None
    return value if math.isfinite(value) else None


def decimal_mark(cells: Iterable[Any]) -> DecimalMark | None:
    """The mark that the cells show to be theirs, as `0,5` does and `1,234` does not."""
    shown = {
        marks[0]
        for cell in {cell for cell in cells if isinstance(cell, str) and not cell.isdigit()}
        if len(marks := [mark for mark in MARKS if number(cell, mark) is not None]) == 1
    }
    return shown.pop() if len(shown) == 1 else None


def structured(cell: Any) -> Any:
    """A cell, read as JSON if it is an object, a list or the word null."""
    if isinstance(cell, str):
        cell = cell.strip()
        if cell.lower() == "null":
            return None
        if cell.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return json.loads(cell)
    return cell


def spreadsheet_safe(text: str) -> str:
    """Text for a CSV cell, with an apostrophe before what a spreadsheet would run as a formula."""
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])
    runs = start in ("=", "+", "-", "@") or text.startswith(("\t", "\r"))
    return f"'{text}" if runs and not re.fullmatch(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?", text) else text


def cell_text(cell: Any, *, compose: bool = True) -> str:
    """A table's cell or a JSON value as text: `30` whether it was 30, 30.0 or "30". `compose` applies NFC."""
    if cell is None:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, sort_keys=True)
    text = escape_surrogates(text).strip()
    return composed(text) if compose else text


def text_of(value: Any) -> str:
    """`cell_text` with accents left as they are: a lock hashes this text, and `exact` compares it."""
    return cell_text(value, compose=False)
