import datetime
import json

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memtoll.analyzer.tables import read_table, read_text, spreadsheet_safe
from memtoll.proxy.common.errors import InputError

EXPECT = ("task", "score")
PLAIN = "task,score,note\n007,1,a b\nt2,0,c\n"
ROWS = [{"task": "007", "score": "1", "note": "a b"}, {"task": "t2", "score": "0", "note": "c"}]
RECORDS = [{"task": "007", "score": 1}, {"task": "t2", "score": 0}]
LINES = [json.dumps(record) for record in RECORDS]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="results.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


SAME_TABLE = {
    "plain": PLAIN,
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": PLAIN.encode("utf-16-le"),
    "UTF-16 big-endian with no mark": PLAIN.encode("utf-16-be"),
    "UTF-32": PLAIN.encode("utf-32"),
    "padded with NUL": PLAIN + "\0" * 40,
    "ended by Ctrl-Z": PLAIN + "\x1a",
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "semicolons": PLAIN.replace(",", ";"),
    "spaces round cells": PLAIN.replace(",", " , "),
    "quotes": '"task", "score", "note"\n"007", "1", "a b"\n"t2", "0", "c"',
    "Excel's sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "title": "Results, by task\n\n" + PLAIN,
    "padded title": "Task;;\nMade on;2026-01-02;\n;;\n" + PLAIN.replace(",", ";"),
    "title as wide as the table": "Agent,v2,March\n" + PLAIN,
    "empty rows": PLAIN.replace("\nt2", "\n\n,,\n  \nt2") + ",,\n\n",
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "letter case": PLAIN.replace("task,score", "TASK , Score"),
    "joined files": "task,score,note\n007,1,a b\n\ufefftask,score,note\nt2,0,c\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "Markdown": "| task | score | note |\n|---|--:|:--|\n| 007 | 1 | a b |\n| t2 | 0 | c |\n",
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(saved, content):
    assert read_table(saved(content), EXPECT).rows == ROWS


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "cp932") for word in ("請求書", "○", "テスト", "東京", "山田 太郎", "A社", "月末締め")),
        *((word, "cp1252") for word in ("Café", "Größe", "don’t", "“so” he", "5 €", "ação", "é")),
        ("請求ﾃﾞｰﾀ①", "cp932"),
        ("Příjemce: Jiří Dvořák", "cp1250"),
        ("Alıcı: Ayşe Yılmaz İstanbul", "cp1254"),
        ("שלום עולם", "cp1255"),
        ("Счёт оплачен", "cp1251"),
        ("发票已经支付", "gbk"),
        ("청구서", "cp949"),
        ("これは請求書です", "euc_jp"),
    ],
)
def test_one_word_in_an_older_encoding_is_read_and_the_guess_is_noted(saved, word, encoding):
    table = read_table(saved(f"task,score\n{word},1\n".encode(encoding)), EXPECT)
    assert table.rows[0]["task"] == word
    assert "not UTF-8" in table.notes[0]


@pytest.mark.parametrize(("word", "encoding"), [("×", "cp932"), ("齋藤", "cp932"), ("à la", "cp1252")])
def test_a_word_too_short_to_guess_from_is_noted_and_can_be_given_its_encoding(saved, word, encoding):
    path = saved(f"task,score\n{word},1\n".encode(encoding))
    assert "not UTF-8" in read_table(path, EXPECT).notes[0]
    table = read_table(path, EXPECT, encoding=encoding)
    assert (table.rows[0]["task"], table.notes) == (word, ())


@pytest.mark.parametrize(
    ("encoding", "message"), [("utf-8", "line 2, is not UTF-8"), ("klingon", "no encoding")]
)
def test_a_wrong_encoding_is_refused(saved, encoding, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(b"task,score\ncaf\xe9,1\n"), EXPECT, encoding=encoding)


def test_a_log_with_terminal_colours_is_text(saved):
    log = "\x1b[31mfailed\x1b[0m\n" * 9
    assert read_text(saved(log)) == log


def test_text_has_plain_line_ends_and_composed_accents(saved):
    assert read_text(saved("Cafe\u0301\r\nb\r".encode("utf-16"))) == "Café\nb\n"


def test_a_row_knows_its_line_past_titles_and_values_of_several_lines(saved):
    path = saved('Title\n\ntask,score\n"a\nb",1\n\nc,0\n')
    table = read_table(path, EXPECT)
    assert [table.where(0), table.where(1)] == [f"{path}, line 4", f"{path}, line 7"]
    assert "the header is line 3" in table.notes[0]


def test_semicolons_win_over_decimal_commas_even_with_unknown_names(saved):
    table = read_table(saved("Aufgabe;Punkte, gesamt\na;0,5\nb;1,0\n"))
    assert table.rows[0] == {"Aufgabe": "a", "Punkte, gesamt": "0,5"}


def test_a_row_that_holds_a_columns_name_is_not_the_header(saved):
    assert len(read_table(saved("Nr,Wert\na,x\ntask,score\n"), ["task"]).rows) == 2


def test_a_cell_may_hold_a_transcript(saved):
    assert len(read_table(saved(f"task,score\n{'x' * 200_000},1\n")).rows[0]["task"]) == 200_000


SAME_RECORDS = {
    "list": json.dumps(RECORDS, indent=2),
    "lines": "\n\n".join(LINES),
    "indented objects in a row": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "typed by hand": f"// scores\n[{LINES[0]}, // first\n{LINES[1]},\n]",
    "beside a summary": json.dumps({"task": "all", "score": 0.5, "logs": [{}, {}], "results": RECORDS}),
    "nested": json.dumps({"summary": {"score": 0.5}, "run": {"results": RECORDS}}),
    "lists as columns": '{"task": ["007", "t2"], "score": [1, 0]}',
    "objects as columns": '{"task": {"0": "007", "1": "t2"}, "score": {"0": 1, "1": 0}}',
}


@pytest.mark.parametrize("content", SAME_RECORDS.values(), ids=SAME_RECORDS)
def test_json_records_are_found_in_any_shape_and_under_any_suffix(saved, content):
    assert read_table(saved(content, "results.txt"), EXPECT).rows == RECORDS


def test_the_keys_of_an_object_are_its_records_ids(saved):
    assert read_table(saved('{"a": {"score": 1}}'), ["id", "score"]).rows == [{"id": "a", "score": 1}]
    assert read_table(saved('{"a": true, "b": 0}')).rows == [
        {"id": "a", "value": True},
        {"id": "b", "value": 0},
    ]


def test_a_workbook_gives_the_sheet_with_the_table_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Pilot"],
        [],
        [None, "Task", "Score", "day"],
        [None, 7, True, datetime.datetime(2026, 1, 2)],
    ):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    sheet.append([None, 12.0, "=1-0"])
    book.save(tmp_path / "results.xlsx")
    table = read_table(tmp_path / "results.xlsx", EXPECT)
    assert table.rows == [
        {"task": "007", "score": "true", "day": "2026-01-02"},
        {"task": "12", "score": "=1-0", "day": ""},
    ]
    assert table.where(0).endswith("row 4")
    assert "read the sheet 'Data'" in table.notes[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        ("task,score\na,0,5\n", r"line 2, has 3 cells, but the header \(line 1\) has 2"),
        ('task,score\n"a,1\nb,0\n', "line 2: a quote"),
        ('task,score\n"a,1\nb,0\n"c",1\n', "line 2: a quote"),
        ("task,score,Score\na,1,0\n", "2 columns are called 'score'"),
        (f'{LINES[0]}\n{{"task": "b", "sco', "line 2, is not valid JSON"),
        (f"{LINES[0]}\n[1]", "line 2, is not a JSON object"),
        ('{"a": 1, "a": 0}', "the key 'a' two values"),
        (json.dumps({"none": RECORDS, "ace": RECORDS}), "records under each of none, ace"),
        ('[{"a":' * 5000, "nested too deeply"),
        (b"\xd0\xcf\x11\xe0\xa1", "Save a table as xlsx or CSV"),
        (b"PK\x03\x04 cut short", "not a sound xlsx"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_cannot_be_read_right_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), EXPECT)


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"])
def test_a_formula_is_made_text(text):
    assert spreadsheet_safe(text) == f"'{text}"


@given(st.text("ab1 ") | st.sampled_from(["-3", "-0.5", "+1e-3"]))
@settings(max_examples=20)
def test_other_text_and_numbers_are_left_alone(text):
    assert spreadsheet_safe(text) == text


def test_an_empty_file_is_called_by_its_given_name(tmp_path):
    (tmp_path / "tasks.csv").write_text("\n")
    with pytest.raises(InputError, match=r"^tasks\.csv is empty"):
        read_table(tmp_path / "tasks.csv", name="tasks.csv")


@pytest.mark.parametrize(
    ("text", "keyed"),
    [
        ('{"t1": {"score": 1}, "t2": {"score": 0}}', True),
        ('{"score": {"0": 1, "1": 0}, "task": {"0": "a", "1": "b"}}', True),
        ('{"t1": true, "t2": false}', True),
        ('{"rows": [{"score": 1}, {"score": 0}]}', False),
        ('[{"score": 1}]', False),
        ('{"score": 1}', False),
    ],
)
def test_a_table_says_whether_its_rows_stood_under_keys(tmp_path, text, keyed):
    (tmp_path / "rows.json").write_text(text)
    assert read_table(tmp_path / "rows.json", ["task", "score"]).keyed is keyed
