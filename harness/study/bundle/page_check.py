"""Finding a report's figures in pages whose layout may be another release's. No I/O."""

import html
import re
from collections.abc import Iterable, Iterator

from memtoll.analyzer.document.blocks import Bullets, Paragraph
from memtoll.analyzer.render.compose import compose
from memtoll.harness.study.bundle.receipt import figure_tables
from memtoll.harness.study.verdict.analysis import Analysed
from memtoll.proxy.common.text import one_line

_MARKUP = re.compile(r"<(script|style|svg)\b.*?</\1>|<[^<>]*>", re.DOTALL)
_ISOLATION = re.compile(r"</?bdi>")  # it may end inside a word or a number
_TOKEN = re.compile(r"-?\d+(?:[.,]\d+)*|[^\W\d_]+")


def _tokens(text: str) -> str:
    plain = text.replace("\\", "").replace("−", "-")
    return f" {' '.join(_TOKEN.findall(plain))} "


def _lacking(page: str, passages: Iterable[str]) -> Iterator[str]:
    """Passages that are not on the page, in their order."""
    text, position = _tokens(html.unescape(_MARKUP.sub(" ", _ISOLATION.sub("", page)))), 0
    for passage in passages:
        if (wanted := _tokens(one_line(passage))).strip():
            if (found := text.find(wanted, position)) < 0:
                yield f"it does not say “{passage}”"
            else:
                position = found + len(wanted) - 1


def lacking_verdicts(page: str, analysed: Analysed) -> Iterator[str]:
    if (verdict := analysed.verdict).verdict:
        yield from _lacking(page, [f"Verdict {verdict.verdict}", *(it.status for it in verdict.claims)])


def lacking_figures(receipt: str, analysed: Analysed) -> Iterator[str]:
    rows = (" ".join(row.values()) for rows in figure_tables(analysed.report) for row in rows)
    return _lacking(receipt, rows)


def lacking_passages(page: str, analysed: Analysed) -> Iterator[str]:
    """Every sentence and row of the report. A page is not compared whole: its charts may differ."""
    document = compose(analysed.report)
    passages = [banner.text for banner in document.banners]
    for block in (block for section in document.sections for block in section.blocks):
        if isinstance(block, Paragraph):
            passages.append(block.text)
        elif isinstance(block, Bullets):
            passages += [text for item in block.items for text in (item.text, *item.details)]
        else:
            passages += [" ".join(row) for row in block.rows]
    return _lacking(page, passages)
