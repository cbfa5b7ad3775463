import datetime
import functools

import openpyxl
import pytest

from memtoll.analyzer.results.matchers import is_blank
from memtoll.analyzer.tables import read_table
from memtoll.harness.ownwork.inputs.dates import read_dates
from memtoll.harness.ownwork.inputs.history import read_histories
from memtoll.harness.ownwork.inputs.material import as_first_locked, read_material
from memtoll.harness.ownwork.inputs.tasks import read_tasks
from memtoll.harness.ownwork.scoring.scorer import Scorer
from memtoll.harness.ownwork.settings import ScoringSettings
from memtoll.proxy.common.errors import InputError
from tests.support.history import read_history


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def marks(path, outputs, match="normalised", judge=None):
    scorer = Scorer(ScoringSettings(match=match), {}, "{answer}", judge)
    tasks = [task for task, _ in read_tasks(path, "test")[0]]
    return [scorer.verdicts(task, said)["answer"].score for task, said in zip(tasks, outputs, strict=True)]


@pytest.mark.parametrize(
    "written",
    [
        "1:56 pm on 24 March, 2025",
        "Mon, 24 Mar 2025 13:56:00 -0700 (PDT)",
        "Mon Mar 24 2025 13:56:00 GMT+0100",
        "March 24th, 2025 at 1:56 PM",
        "3/24/25 13:56",
        "24-Mar-25 13:56",
        "1742824560",
        "1742824560000",
        "45740.580556",
    ],
)
def test_dates_as_programs_and_people_write_them(written):
    assert f"{read_dates([written], ['here'])[0]:%F %R}" == "2025-03-24 13:56"


@pytest.mark.parametrize("cells", [["3/4/25"], ["25/03/04", "25/03/24"]])
def test_a_short_date_with_two_readings_is_refused(cells):
    with pytest.raises(InputError, match="cannot tell"):
        read_dates(cells, cells)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("h.csv", "logged,text\n2025-04-12,new\n2025-03-04,old\n"),
        ("h.csv", "due,sent_at,text\n2025-01-01,2025-04-12,new\n2025-09-09,2025-03-04,old\n"),
        ("h.csv", "date,text\n2025-03-04T08:00-08:00,new\n2025-03-04T20:00+09:00,old\n"),
        ("h.md", "## Saturday, 12 April 2025\nnew\n\n## March 4, 2025\nold\n"),
        ("h.md", "13.04.2025 new\n\n04.03.2025 old\n"),
        ("h.md", "## March 7, 2025\nnew\n\n## 2/20/25\nold\n"),
        ("h.md", "## March 7, 2025\nnew\n\n## Stand-up, 20 February 2025\nold\n"),
        ("h.csv", "date,time,text\n2025-03-01,3:00 PM,new\n2025-03-01,9:00 AM,old\n"),
        ("h.csv", "Day,Time,text\n2025-03-01,3pm,new\n2025-03-01,09:00:30,old\n"),
        ("h.csv", "date,timestamp,text\n2025-03-01,2025-03-01 15:00,new\n2025-03-01,2025-03-01 9:00,old\n"),
    ],
)
def test_a_history_is_put_in_order(write, name, text):
    assert [record.text[-3:] for record in read_history(write(name, text))[0]] == ["old", "new"]


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("# Meeting, March 5th, 2025\nx", "2025-03-05"),
        ("Retro 2025-03-05\n=====\nx", "2025-03-05"),
        ("---\ntitle: x\ncreated: 2025-02-01\n---\n# Due 9 May 2025", "2025-02-01"),
        ("---\ntitle: x\n---\n# Review 7/24/25", "2025-07-24"),
        ("7/24/25 x", "2025-07-24"),
        ("Date: 24-Jul-25\nx", "2025-07-24"),
        ("1.2.25 is out", None),
        ("The launch is on 9 May 2025.", None),
    ],
)
def test_where_a_note_gives_its_date(write, text, date):
    folder = write("notes/a.md", text).parent
    assert read_history(folder)[0][0].date == date
    assert read_histories(folder, None, first_rules=True)[0][None][0].date is None


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("h.md", "## 7 March 2025\na\n\n## 2/3/25\nb", "'2/3/25' in h.md, paragraph 2"),
        ("h.md", "## 7 March 2025\na\n\n## Feb 20\nb", "'Feb 20' in h.md, paragraph 2"),
        ("h.md", "a\n\n## 7 March 2025\nb", "record-1 in h.md"),
        ("h.csv", "date,time,text\n2025-03-07,after lunch,a\n", "h.csv, line 2"),
    ],
)
def test_a_date_that_is_not_read_is_named_and_costs_no_other(write, name, text, place):
    records, notes = read_history(write(name, text))
    assert place in notes[0] and records[-1].date == "2025-03-07"


def test_numbered_folders_are_a_date_only_with_a_whole_year(write, tmp_path):
    write("notes/1/13/10.md", "x"), write("notes/14/03/2025.md", "y")
    assert [record.date for record in read_history(tmp_path / "notes")[0]] == [None, "2025-03-14"]


def test_a_history_with_no_dates_says_so(write):
    assert "No date" in read_history(write("h.csv", "amount,text\n45000,a\n44000,b\n"))[1][0]


def test_a_folder_is_dated_by_its_names_and_keeps_no_clutter(write, tmp_path):
    for name in ("4 March 2025.md", "20 January 2025.md", "4 March 2025.md~", "Desktop.ini"):
        write(f"notes/{name}", "a note")
    write("notes/b.rtf", r"{\rtf1 markup}")
    records, notes = read_history(tmp_path / "notes")
    assert [(it.id, it.date) for it in records] == [
        ("20 January 2025", "2025-01-20"),
        ("4 March 2025", "2025-03-04"),
    ]
    assert all(name in " ".join(notes) for name in ("b.rtf", ".md~", "Desktop.ini"))


def test_a_study_that_the_first_release_locked_keeps_its_reading(write):
    history = write("h.csv", "logged,text\n2025-04-12,new\n2025-03-04,old\n")
    tasks = write("t.csv", "prompt;expected\na;2,125\n")
    material = as_first_locked(functools.partial(read_material, history, tasks, None, None))
    assert [it.text for it in material.histories[None]] == [
        "logged: 2025-04-12; new",
        "logged: 2025-03-04; old",
    ]
    assert "release 0.1.0" in material.notes[-1]


@pytest.mark.parametrize("match", ["exact", "normalised", "number", "contains"])
def test_a_key_has_its_files_decimal_mark(write, match):
    path = write("t.csv", "prompt;expected\na;0,5\nb;2,125\nc;2,125\nd;2,125\n")
    assert marks(path, ["0.5", '{"answer": 2.125}', "2,125", '{"answer": 2125}'], match) == [1, 1, 1, 0]


def test_a_key_that_nothing_settles_is_refused(write):
    with pytest.raises(InputError, match=r"2\.125 or 2125"):
        read_tasks(write("t.csv", "prompt;expected\na;2,125\n"), "test")


def test_semicolons_make_a_list(write):
    path = write("t.csv", "prompt,expected\na,red;blue\nb,red;blue\n")
    assert marks(path, ['{"answer": ["red", "blue"]}', "red"]) == [1, 0]
    assert marks(path, ["blue and red", "red"], "contains") == [1, 0]
    assert marks(path, ["Blue", "green"], "any") == [1, 0]


def test_what_a_cell_shows_is_right_and_so_is_its_value(tmp_path):
    cells = [
        (0.15, "0%", "15%", "0.15"),
        (datetime.time(9, 30), "h:mm", "9:30", "09:30:00"),
        (datetime.date(2025, 3, 4), "d mmm yyyy", "4 Mar 2025", "2025-03-04"),
        (datetime.date(2025, 3, 4), "dd/mm/yy", "04/03/25", "2025-03-04"),
        (
            datetime.date(2025, 3, 4),
            r"[$-F800]dddd\,\ mmmm\ d\,\ yyyy",
            "Tuesday, March 4, 2025",
            "2025-03-04",
        ),
        (
            datetime.datetime(2025, 3, 4, 15, 7),
            "m/d/yy h:mm AM/PM;@",
            "3/4/25 3:07 PM",
            "2025-03-04 15:07:00",
        ),
        (3.1, "0.00", "3.10", "3.1"),
        (1200, '"$"#,##0', "$1,200", "1200"),
        (-2.5, "#,##0.00\\ [$€-407]", "-2.50 €", "-2.5"),
    ]
    book = openpyxl.Workbook()
    book.active.append(["prompt", "expected", "group"])
    for value, number_format, _, _ in cells:
        book.active.append(["q", value, "g"])
        book.active.cell(book.active.max_row, 2).number_format = number_format
    book.active.merge_cells(f"C2:C{len(cells) + 1}")
    book.save(path := tmp_path / "t.xlsx")
    assert marks(path, [cell[2] for cell in cells]) == marks(path, [cell[3] for cell in cells]) == [1] * 9
    wrong_dates = ["5 Mar 2025", "03/04/25", "4 Mar 2025", "3/4/25 3:03 PM"]
    assert marks(path, ["15.5%", "9:31", *wrong_dates, "3.11", "120", "2.5"]) == [0] * 9
    assert [row["group"] for row in read_table(path).rows] == ["g"] * 9


def test_declining_in_words_is_no_answer_but_a_guess_is_one():
    assert all(map(is_blank, ["I don’t have that information.", "Not mentioned in the conversation."]))
    assert not any(map(is_blank, ["I don't know, but perhaps Rex", "It is not known to be red"]))


def test_the_judge_is_asked_whether_declining_is_what_the_key_says(write):
    path = write("t.csv", "prompt,expected\na,The notes never say.\nb,The notes never say.\n")
    assert marks(path, ['{"answer": null}', ""], "judge", lambda *_: '{"correct": true}') == [1, 0]
