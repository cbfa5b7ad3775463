"""Isolating right-to-left words, which would otherwise pull the figures beside them out of order."""

import re

from markupsafe import Markup, escape

_LETTER = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_WORD = rf"[{_LETTER}](?:[\w\u200c\u200d{_LETTER}]|[-./](?=\w))*"
_PHRASE = re.compile(rf"{_WORD}(?: {_WORD})*")


def isolated_html(text: str) -> Markup:
    return Markup(_PHRASE.sub(r"<bdi>\g<0></bdi>", str(escape(text))))


def isolated(text: str) -> str:
    """For where there can be no element, as in SVG text or an option of a menu."""
    return _PHRASE.sub("\u2068\\g<0>\u2069", text)
