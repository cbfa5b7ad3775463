"""A file's text, whatever encoding and line ends it was saved with."""

import codecs
import re
import unicodedata
from pathlib import Path

from memtoll.proxy.common.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark begins it
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as xlsx or CSV",
    b"PK\x03\x04": "a zip archive or an Office file. Save it as plain text",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"PAR1\x15": "a Parquet file. Convert it to CSV or JSON Lines",
    b"%PDF-": "a PDF. Save its content as plain text",
}
# Each double-byte encoding, with the bytes of its punctuation, syllables and everyday characters.
# Korean's lie inside Chinese's, so Korean goes first.
_DOUBLE_BYTE = (
    ("cp932", "Shift-JIS", rb"[\x81-\x84\x87-\x98]."),
    ("cp949", "EUC-KR", rb"[\xa1-\xa3\xb0-\xc8][\xa1-\xfe]"),
    ("euc_jp", "EUC-JP", rb"[\xa1\xa4\xa5\xb0-\xcf][\xa1-\xfe]"),
    ("gb18030", "GBK", rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]"),
    ("cp950", "Big5", rb"[\xa1\xa4-\xc6]."),
    (
        "cp932",
        "Shift-JIS",
        rb"[\x81-\x9f\xe0-\xea\xfa-\xfc].|[\xa1-\xdf]",
    ),  # with rare kanji, or half-width kana
)
_EVERYDAY_SHARE = 0.8
_SAMPLE_CHARACTERS = 2000
_FOREIGN = re.compile(r"[^\x00-\x7f]+")
_FENCED = re.compile(r"(\s*)```[\w-]*[ \t]*(\n.*\n)[ \t]*```\s*", re.DOTALL)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder. Name a file in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: str | Path) -> str:
    """A file's text, with `\\n` for line ends and accents composed."""
    return decode(read_bytes(Path(path)), str(path))[0]


def decode(data: bytes, name: str) -> tuple[str, list[str]]:
    """The text, and a note if its encoding had to be guessed."""
    for signature, what in _NOT_TEXT.items():
        if data.startswith(signature):
            raise InputError(f"{name} is {what}.")
    declared = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None) or _wide(data)
    notes = []
    try:
        text = data.decode(declared or "utf-8")
    except UnicodeDecodeError as error:
        if declared or _mostly_utf8(data) or not (guess := _legacy(data)):
            line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
            raise InputError(
                f"{name}, line {line}, is not {error.encoding.upper()} text. Save the whole file as UTF-8."
            ) from error
        text = data.decode(guess[0])
        notes.append(
            f"{name} is not UTF-8 and was read as {guess[1]}. If its text looks wrong, save it as UTF-8."
        )
    # Joined files carry a mark at each joint, fixed-width exports pad with NUL, and DOS ends with Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\x00", "").removesuffix("\x1a")
    if len(re.findall(r"[\x01-\x08\x0e-\x1a]", text[:_SAMPLE_CHARACTERS])) > 20:
        raise InputError(f"{name} is not a text file. Save it as UTF-8 text.")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n")), notes


def unfenced(text: str) -> str:
    """The text less a Markdown code fence around all of it. Lines keep their numbers."""
    return fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(text)) else text


def _wide(data: bytes) -> str | None:
    """UTF-16 without a mark shows as zeros in every other byte."""
    head = data[:_SAMPLE_CHARACTERS]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= max(len(head) / 8, 4 * min(even, odd)):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _mostly_utf8(data: bytes) -> bool:
    """Other encodings seldom form UTF-8 by chance, so this is UTF-8 that was damaged or added to."""
    foreign = "".join(_FOREIGN.findall(data.decode("utf-8", "replace")))
    return foreign.count("\ufffd") * 3 <= len(foreign)


def _legacy(data: bytes) -> tuple[str, str] | None:
    """The codec and the name of the likeliest encoding.

    A result file may hold one foreign word, too few for a statistical detector, so plain signs go first.
    """
    if _is_western(data):
        return "cp1252", "Windows-1252"
    if _is_cyrillic(data):
        return "cp1251", "Windows-1251"
    for codec, name, everyday in _DOUBLE_BYTE:
        sample = "".join(_FOREIGN.findall(_decoded(data, codec)))[:_SAMPLE_CHARACTERS]
        usual = sum(bool(re.fullmatch(everyday, letter.encode(codec, "replace"))) for letter in sample)
        if sample and usual >= _EVERYDAY_SHARE * len(sample):
            return codec, name
    from charset_normalizer import from_bytes

    best = from_bytes(data).best()
    return (best.encoding, best.encoding) if best else None


def _decoded(data: bytes, codec: str) -> str:
    try:
        return data.decode(codec)
    except UnicodeDecodeError:
        return ""


def _is_western(data: bytes) -> bool:
    """Accents stand inside words of plain letters, and signs such as € or a dash stand alone."""
    text = _decoded(data, "cp1252")
    odd = re.sub(
        r"(?<=[A-Za-z])[À-ÿ]{1,2}|[À-ÿ]{1,2}(?=[A-Za-z])|(?<=[a-z])[œšž]|[ŒŠŽ](?=[a-z]{2})"
        r"|(?<=[A-Za-z])’(?=[a-z])"
        r"|(?<![^\x00-\x7f])[‘“](?=[A-Za-z]+[ .,’”])|(?<![^\x00-\x7f])[\xa0-ÿ€…’”•–—™](?![^\x00-\x3f])"
        r"|[\xa0¡¿«µ°](?=[A-Za-z])",
        "",
        text,
    )
    return bool(text) and len("".join(_FOREIGN.findall(odd))) <= 0.1 * len("".join(_FOREIGN.findall(text)))


def _is_cyrillic(data: bytes) -> bool:
    """Whole words in lower case after their first letter, which double-byte text does not give."""
    words = re.findall(r"[A-Za-z]*[^\x00-\x7f\xa0«»—–№]+[A-Za-z]*", _decoded(data, "cp1251"))
    usual = sum(bool(re.fullmatch(r"[А-ЯЁІЇЄ]?[а-яёіїє]+", word)) for word in words)
    return bool(words) and usual >= _EVERYDAY_SHARE * len(words)
