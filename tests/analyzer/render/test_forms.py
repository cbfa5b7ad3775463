"""Any words, in any table, stay text and fit the page."""

import json
import re
from pathlib import Path

import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from memtoll.analyzer.document.blocks import Bullets, Column, Item, Paragraph, Section, TableBlock
from memtoll.analyzer.document.numbers import usd
from memtoll.analyzer.render import render
from memtoll.analyzer.render.compose import Document
from memtoll.analyzer.render.markdown import render_markdown
from memtoll.analyzer.render.text import render_text
from memtoll.analyzer.report.model import Report, ReportSettings
from memtoll.proxy.common.text import one_line

PIECES = [
    *("<b>", "![x](y)", "[x]: y", "|", "*", "_", "__", "`", "\\", "#", "-", "---", "+", "1.", "~~", "&amp;"),
    *("$", ">", " ", "\n", "\x1b[31m", "\u202e", "a", "記憶" * 30, "x" * 120, "👩‍🔬", "é", "`--strict`"),
]
words = st.lists(st.sampled_from(PIECES), max_size=5).map("".join).filter(str.strip)
EMPTY = Report(
    answer="Nothing has been recorded yet.",
    baseline=None,
    baseline_choice=None,
    cells=(),
    settings=ReportSettings(
        metric="score",
        score_range=(0, 1),
        pass_mark=1,
        graded=False,
        interval="default",
        seed=0,
        margin=None,
        cluster=None,
        tier_trials=(),
    ),
)


def everywhere(text, columns=2):
    table = TableBlock(tuple(Column(text, index % 2 == 1) for index in range(columns)), ((text,) * columns,))
    blocks = (Paragraph(text), Bullets((Item(text, (text,)),)), table)
    return Document(text, (), (Section("own", text, blocks),))


@settings(max_examples=60)
@given(words, st.integers(1, 12))
def test_text_fits_100_columns_and_holds_no_control_character(text, columns):
    lines = render_text(everywhere(text, columns)).split("\n")
    assert max(map(cell_len, lines)) <= 100
    assert not re.search("[\x00-\x1f\u202e]", "".join(lines))


def test_a_table_too_wide_for_the_page_continues_with_its_first_column_and_keeps_every_figure():
    figures = [f"{10**12 + index:,}" for index in range(9)]
    table = TableBlock((Column("Cell"), *(Column("n", True) for _ in figures)), (("ace", *figures),))
    text = render_text(Document("t", (), (Section("own", "s", (table,)),)))
    assert text.count("ace") == 2 and all(figure in text for figure in figures)


@settings(max_examples=150)
@given(words)
@example("- - -")
def test_markdown_shows_the_words_as_they_are(text):
    text = text.replace("`--strict`", "--strict")
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render_markdown(everywhere(text)))
    )
    shown = [[(child.type, child.content) for child in token.children] for token in tokens if token.children]
    assert shown == [[("text", one_line(text).strip())]] * 9


def test_markdown_keeps_commands_as_code_and_makes_no_links():
    text = render_markdown(everywhere("run `memtoll import FILE` on task_1 from http://x.y, www.x.y or @me"))
    assert r"run `memtoll import FILE` on task_1 from http\://x.y, www\.x.y or \@me" in text


def test_json_spells_out_what_could_steer_a_terminal():
    text = render(msgspec.structs.replace(EMPTY, title="記憶\x1b\x9b\u202e"), "json")
    assert json.loads(text)["title"] == "記憶\x1b\x9b\u202e" and r"記憶\u001b\u009b\u202e" in text


def test_a_studys_notes_and_sections_take_their_place_in_every_form():
    sections = (
        Section("late", "Reasons", (Paragraph("b"),)),
        Section("early", "Claims", (Paragraph("a"),), True),
    )
    report = msgspec.structs.replace(EMPTY, notes=("Exploratory.",), sections=sections)
    for form in ("text", "markdown"):
        assert re.search("Exploratory.*Nothing has been.*Claims.*Reasons", render(report, form), re.DOTALL)
    assert msgspec.json.decode(render(report, "json"), type=Report) == report


def test_a_small_cost_is_not_rounded_to_nothing():
    assert [usd(0.00000123), usd(0.4443), usd(-1234.5), usd(0)] == [
        "$0.0000012",
        "$0.4443",
        "-$1,234.50",
        "$0.0000",
    ]


def test_every_json_key_is_documented():
    page = (Path(__file__).parents[3] / "docs" / "report-json.md").read_text()
    _, records = msgspec.json.schema_components([Report])
    keys = {key for record in records.values() for key in record["properties"]}
    assert keys - set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", page)))) == set()
