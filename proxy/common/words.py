"""Comparing and splitting text in any script."""

import functools
import itertools
import re
import unicodedata

# Scripts that put no space between words: Thai, Lao, Burmese, Khmer, kana and Han.
# Hangul too, as Korean joins particles to its words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\U00020000-\U0003ffff"
)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_IDLE_SPACE = re.compile(f"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))
_LETTER = f"[^\\W\\d_{_UNSPACED}]"


def normalise(text: str) -> str:
    """One width, one case, and single spaces only where the script needs them."""
    folded = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).casefold()
    return _IDLE_SPACE.sub("", " ".join(folded.split()))


def mentions(text: str, phrase: str) -> bool:
    """Whether `phrase` stands in `text` on its own: 20 is in "the 20th", and not in 120, 20.5 or a date."""
    phrase = normalise(phrase)
    if not phrase:
        return False
    before = after = ""
    if phrase[0].isdigit():
        before = r"(?<!\d)(?<!\d[-/.,:])"
    elif re.match(_LETTER, phrase[0]):
        before = f"(?<!{_LETTER})"
    if phrase[-1].isdigit():
        after = r"(?![-/.,:]?\d)"
    elif re.match(_LETTER, phrase[-1]):
        after = f"(?!{_LETTER})"
    return re.search(before + re.escape(phrase) + after, normalise(text)) is not None


@functools.lru_cache(maxsize=1 << 14)
def _script(character: str) -> str | None:
    if unicodedata.category(character)[0] not in "LMN":
        return None
    return "unspaced" if _IS_UNSPACED.match(character) else "spaced"


def terms(text: str) -> list[str]:
    """What a search matches on: words, or in a script without spaces, characters and pairs of them."""
    found: list[str] = []
    for script, characters in itertools.groupby(normalise(text), _script):
        run = "".join(characters)
        if script == "spaced":
            found.append(run)
        elif script == "unspaced":
            found += [one for one in run if unicodedata.name(one, "").startswith("CJK") or len(run) == 1]
            found += map("".join, itertools.pairwise(run))
    return found
