import json

import pytest

from memtoll.harness.ownwork.inputs.history import Record
from memtoll.harness.ownwork.inputs.material import overlaps, read_material
from memtoll.harness.ownwork.inputs.tasks import Key, Query, read_tasks
from memtoll.proxy.common.errors import InputError
from tests.support.history import read_history


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


def test_a_folder_of_notes_is_ordered_by_the_dates_in_names_and_openings(write, tmp_path):
    write("notes/2025-03-01 call.md", "The term is now 45 days.")
    write("notes/clients/b.txt", "Date: 2025/1/5\r\n締め日は20日です。", "cp932")
    write("notes/note10.txt", "tenth")
    write("notes/note2.txt", "second, due 2030-01-01")
    write("notes/empty.txt", " ")
    write("notes/.git/config", "hidden")
    write("notes/scan.pdf", b"%PDF-1.7 ...")

    records, notes = read_history(tmp_path / "notes")

    assert records == (
        Record("note2", None, "second, due 2030-01-01"),
        Record("note10", None, "tenth"),
        Record("clients/b", "2025-01-05", "Date: 2025/1/5\n締め日は20日です。"),
        Record("2025-03-01 call", "2025-03-01", "The term is now 45 days."),
    )
    guessed, not_text, empty, undated = notes
    assert guessed.startswith("notes/clients/b.txt is not UTF-8")
    assert "scan.pdf" in not_text and "such as empty" in empty
    assert "2 of the history's 4 records have no date" in undated


def test_a_table_of_history_keeps_its_other_columns_and_sorts_by_time(write):
    path = write(
        "h.csv",
        "Date;Client;Note\n25.03.2025 2:00 PM;Acme;later\n25.03.2025 9:00;Acme;early\n04.03.2025;;first\n",
    )
    assert [str(record) for record in read_history(path)[0]] == [
        "[record-3, 2025-03-04] first",
        "[record-2, 2025-03-25] Client: Acme; early",
        "[record-1, 2025-03-25] Client: Acme; later",
    ]


def test_one_text_file_is_a_record_a_paragraph(write):
    path = write("diary.md", "# 2025-01-02\nOne.\n\nTwo.\n\n\n2025年2月3日 Three.\n")
    assert [record.date for record in read_history(path)[0]] == [
        "2025-01-02",
        "2025-01-02",
        "2025-02-03",
    ]


@pytest.mark.parametrize(
    "written", ["2025-03-04T10:00:00+09:00", "4 March 2025", "Mar 4th, 2025", "２０２５/３/４", "20250304"]
)
def test_dates_are_read_as_people_write_them(write, written):
    path = write("h.jsonl", json.dumps({"date": written, "text": "x"}))
    assert read_history(path)[0][0].date == "2025-03-04"


@pytest.mark.parametrize(
    "written", ["1:56 pm on 4 March, 2025", "2025/03/04 (Tue) 02:21", "Tue, 4 Mar 2025 23:30:00 -0800"]
)
def test_dates_of_chats_and_mail_are_read_in_their_local_time(write, written):
    path = write("h.jsonl", json.dumps({"date": written, "text": "x"}))
    assert read_history(path)[0][0].date == "2025-03-04"


@pytest.mark.parametrize(
    "written", ["03/04/2025", "25/03/25", "March 2025", "4 March", "2025", "10:30", "soon"]
)
def test_a_date_that_is_ambiguous_or_partial_is_refused(write, written):
    with pytest.raises(InputError, match="cannot tell what date"):
        read_history(write("h.jsonl", json.dumps({"date": written, "text": "x"})))


def test_a_span_of_days_is_dated_by_its_first(write):
    path = write("h.jsonl", json.dumps({"date": "25/03/2025 - 31/03/2025", "text": "x"}))
    assert read_history(path)[0][0].date == "2025-03-25"


def test_a_history_in_an_older_encoding_is_read_and_the_guess_is_noted(write):
    records, notes = read_history(write("h.txt", "Příjemce: Jiří Dvořák", "cp1250"))
    assert records[0].text == "Příjemce: Jiří Dvořák"
    assert notes[0].startswith("h.txt is not UTF-8 and was read as Windows-1250")


def test_escaped_accents_in_json_stay_as_written_since_locks_hash_them(write):
    assert read_history(write("h.jsonl", json.dumps({"text": "cafe\u0301"})))[0][0].text == "cafe\u0301"


def test_a_spreadsheet_of_tasks_reads_like_json_lines(write):
    sheet = write(
        "t.csv",
        "Task ID,Question,Expected Days,expected.who,stale.days,Evidence,Group\n"
        '7,"Terms, please?",45,null,30; 14,r1,updated\n'
        "8,Days only?,60,,,,\n",
    )
    (first, _), (second, _) = read_tasks(sheet, "test")[0]
    assert (first.id, first.query, first.attributes) == ("7", Query("Terms, please?"), {"group": "updated"})
    assert first.keys == {"Days": Key("45", ("30", "14"), ("r1",)), "who": Key(None, evidence=("r1",))}
    assert second.keys == {"Days": Key("60")}

    lines = write("t.jsonl", '{"prompt": "p", "expected": {"days": 45}, "stale": {"days": [30]}}')
    [(task, _)] = read_tasks(lines, "dev")[0]
    assert (task.id, task.keys) == ("dev-1", {"days": Key(45, ("30",))})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,words,expected\n1,a,b\n", "no column `prompt`.*Its columns are id, words, expected"),
        ("prompt,group\na,b\n", "no column `expected`"),
        ("prompt,expected\n", "no tasks"),
        ("prompt,expected,group\na,b,g\nc,,g\n", "line 3: the task has no expected answer"),
        ("id,prompt,expected\n1,a,b\n2,,b\n", "line 3: the task has no prompt"),
        ("id,prompt,expected\n1,a,b\n1,c,d\n", "line 3: the id '1' is also at line 2"),
        ('id,prompt,expected\n"1\n2",a,b\n', "must be one line"),
        ("prompt,expected,date\na,b,03/04/2025\n", "line 2: cannot tell what date '03/04/2025' is"),
        ("prompt,expected.days,stale.dais\na,1,2\n", "field 'dais'.*Did you mean 'days'"),
        ("prompt,expected.a,expcted.b\na,1,2\n", "Did you mean 'expected'"),
    ],
)
def test_a_bad_task_file_is_refused_with_its_line(write, content, message):
    with pytest.raises(InputError, match=message):
        read_tasks(write("t.csv", content), "test")


def test_a_column_that_looks_like_part_of_the_prompt_is_not_left_out_silently(write):
    (note,) = read_tasks(write("t.csv", "Question,Context,answer\na,b,c\n"), "test")[1]
    assert note == "The model is shown the column 'question' of t.csv, and not 'Context'."


def test_tasks_inside_the_history_are_refused(write, tmp_path):
    write("notes/a.txt", "a note")
    with pytest.raises(InputError, match="a memory would read their answers"):
        read_material(tmp_path / "notes", write("notes/t.csv", "prompt,expected\na,b\n"), None)


def test_evidence_names_a_record_or_its_file(write, tmp_path):
    write("notes/acme.md", "a note")
    tasks = write("t.csv", "prompt,expected,evidence\na,b,acme.md\n")
    assert read_material(tmp_path / "notes", tasks, None).splits["test"]["test-1"].keys[
        "answer"
    ].evidence == ("acme",)
    with pytest.raises(InputError, match=r"line 2: the evidence 'acne'.*Did you mean 'acme'"):
        read_material(tmp_path / "notes", write("t.csv", "prompt,expected,evidence\na,b,acne\n"), None)


def test_overlap_between_the_three_inputs_is_reported(write):
    history = write("h.csv", "id,date,text\nr1,2025-06-01,Asked WHO signs for  Acme? It is Bo.\n")
    test = write(
        "t.csv",
        "id,prompt,expected,date\n1,Who signs for Acme?,Bo,\n2,締め日はいつですか,5,\n3,Other,x,2025-01-01\n",
    )
    dev = write("d.csv", "id,prompt,expected\n1,締め日は いつですか。,5\n")

    material = read_material(history, test, dev)

    in_history, in_dev, early = overlaps(material)
    assert "1 of 3 test tasks also stand in the history" in in_history and "(1 and r1)" in in_history
    assert "repeat a tuning task" in in_dev and "(2 and dev/1)" in in_dev
    assert "1 of 3 test tasks are dated before the history ends" in early
