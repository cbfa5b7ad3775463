import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memtoll.analyzer.results.read import read_results
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.proxy.common.errors import InputError, as_flag
from memtoll.proxy.store.records import Outcome, TokenColumns


@pytest.fixture
def read(tmp_path):
    def read(content, **columns):
        path = tmp_path / "results"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return read_results(path, **columns)

    return read


def scores(results):
    return [outcome.score for outcome in results.outcomes]


@pytest.mark.parametrize(
    "pair",
    [
        "1 0",
        "1.0 0.0",
        "1,0 0,0",
        "TRUE FALSE",
        "yes No",
        "pass fail",
        "✓ ✗",
        "✔️ ❌",
        "○ ×",
        "１ ０",
        "100% 0%",
    ],
)
def test_success_in_any_spelling_and_an_empty_score_as_missing(read, pair):
    passed, failed = pair.split()
    assert scores(read(f"id;success\na;{passed}\nb;{failed}\nc;\nd;N/A\n")) == [1, 0, None, None]


def test_every_other_column_is_kept_as_what_it_is(read):
    results = read(
        "Task ID,Passed,F1 Score,Category,Level,zip,cached,input_tokens,output_tokens,error\n"
        "007,yes,0.5,files,2,01234,TRUE,1200,30,\n"
        "7,no,,web,3,99999,FALSE,0,0,timed out\n"
    )
    assert results.outcomes == (
        Outcome(
            task="007",
            score=1,
            metrics={"f1_score": 0.5, "cached": 1},
            attributes={"category": "files", "level": "2", "zip": "01234"},
            tokens=TokenColumns(task_input=1200, task_output=30),
        ),
        Outcome(
            task="7",
            score=0,
            error="timed out",
            metrics={"cached": 0},
            attributes={"category": "web", "level": "3", "zip": "99999"},
        ),
    )


def test_nested_json_values_are_columns(read):
    record = {
        "id": 7.0,
        "eval": {"correct": True},
        "usage": {"prompt_tokens": 5},
        "meta": {"topic": "a\ud83d"},
    }
    assert read([record]).outcomes == (
        Outcome(task="7", score=1, attributes={"topic": "a\\ud83d"}, tokens=TokenColumns(task_input=5)),
    )


def test_answers_are_private_and_tell_two_trials_apart(read, store):
    first, second = (read([{"id": "a", "score": 1, "answer": text}]).outcomes for text in ("one", "two"))
    assert (first[0].detail["output"], first[0].attributes) == ("one", {})
    assert all(import_outcomes(store, outcomes, arm="x").changed for outcomes in (first, second))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1.234", "1"], [1.234, 1]),
        (["1\u202f234,5", "−1e-2"], [1234.5, -0.01]),
    ],
)
def test_a_column_shows_which_mark_is_its_decimal_mark(read, cells, expected):
    assert scores(read(f"id;score\na;{cells[0]}\nb;{cells[1]}\n")) == expected


@pytest.mark.parametrize("cells", [("12,345", "2,000"), ("12.345", "2.000"), ("12 345", "2000.0")])
def test_token_counts_have_no_fraction(read, cells):
    results = read(f"id;score;input_tokens\na;1;{cells[0]}\nb;1;{cells[1]}\n")
    assert [outcome.tokens.task_input for outcome in results.outcomes] == [12345, 2000]


def test_a_stray_word_keeps_a_metric_as_text_and_is_named(read):
    results = read("id,score,steps\na,1,3\nb,1,4\nc,0,about 5\n")
    assert results.outcomes[0].attributes == {"steps": "3"}
    assert "line 4: 'about 5' in column 'steps'" in results.notes[0]


def test_a_row_of_totals_is_skipped_but_a_task_called_sum_is_not(read):
    results = read("id,success\na,1\nsum,1\nAverage,0.5\nTotal,2\n")
    assert [outcome.task for outcome in results.outcomes] == ["a", "sum"]
    assert "line 4 is a row of totals" in results.notes[0]


def test_a_graded_score_beside_a_verdict_is_a_metric(read):
    assert read("id,score,success\na,0.4,0\n").outcomes == (
        Outcome(task="a", score=0, metrics={"score": 0.4}),
    )


def test_columns_can_be_named_in_any_letter_case(read):
    results = read(
        "Fall,Punkte,Lauf\na,1,x\na,0,y\n", task_column="fall", score_column="PUNKTE", trial_column="lauf"
    )
    assert [(o.task, o.trial, o.score) for o in results.outcomes] == [("a", 1, 1), ("a", 2, 0)]


@pytest.mark.parametrize(
    ("content", "trials"),
    [
        ("id,trial,score\na,2,1\na,3,1\n", [2, 3]),
        ("id,trial,score\na,0,1\na,1,1\n", [1, 2]),
        ("id,attempt,score\na,1,1\na,2,1\n", [1, 2]),
        ("id,attempt,score\na,1,1\nb,3,1\n", [None, None]),
    ],
)
def test_trials_count_from_one(read, content, trials):
    assert [outcome.trial for outcome in read(content).outcomes] == trials


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "id,score,seed\na,1,4\nb,1,4\na,0,5\n",
            r"'a' has duplicate.*line 2 and line 4.*'seed'.*--trial-column",
        ),
        ("foo,bar\na,1\n", r"clearly the task.*'foo', 'bar'.*--task-column"),
        ("a,1\nb,0\n", "in a header row"),
        ("id,task,score\n1,a,1\n", "'task' or 'id', which differ"),
        ("id,passed,correct\na,1,0\n", "'passed' or 'correct'.*--score-column"),
        ("id,success,score\na,1,0\n", "'success' or 'score'"),
        ("id,score\na,1\nb,maybe\n", "line 3: 'maybe' in column 'score' is not a score"),
        ("id,score\na,inf\n", "'inf' in column 'score'"),
        ("id,score\na,#DIV/0!\n", "'#DIV/0!'"),
        ("id,success\na,2\n", "line 2: '2' in column 'success' is neither"),
        ("id;score\na;1,234\n", "line 2: '1,234' in column 'score' could be 1.234 or 1234"),
        ("id;score;input_tokens\na;1;2.000\n", "could be 2 or 2000"),
        ("id,score,input_tokens\na,1,-4\n", "'-4' in column 'input_tokens' is not a count"),
        ("id,score\na,1\n,0\n", "line 3 has no task id"),
        ("id,trial,score\na,,1\n", "line 2 has no trial"),
        ("id,score\n", "no rows"),
    ],
)
def test_what_is_unclear_is_named(read, content, message):
    with pytest.raises(InputError) as refused:
        read(content)
    assert re.search(message, refused.value.notice.worded(as_flag))


def test_a_misspelled_column_gets_a_suggestion(read):
    with pytest.raises(InputError, match="Did you mean 'reward'"):
        read("id,reward\na,1\n", score_column="rewrd")


def test_a_glob_is_one_run_and_a_name_with_brackets_is_no_glob(tmp_path):
    for name, task in (("r[1].csv", "a"), ("r1.csv", "b")):
        (tmp_path / name).write_text(f"id,score\n{task},1\n")
    assert [outcome.task for outcome in read_results(tmp_path / "r[1].csv").outcomes] == ["a"]
    both = read_results(tmp_path / "*.csv")
    assert ({outcome.task for outcome in both.outcomes}, both.source) == ({"a", "b"}, "r1.csv and 1 more")
    (tmp_path / "r2.csv").write_text("id,score\nb,0\n")
    for name, message in (
        ("*.csv", r"r1\.csv, line 2 and .*r2\.csv"),
        ("*.tsv", "No file"),
        ("", "is a folder"),
    ):
        with pytest.raises(InputError, match=message):
            read_results(tmp_path / name)


PIECES = [
    b"id",
    b"score",
    b"trial",
    b"error",
    b"input_tokens",
    b"1",
    b"0",
    b"1e999",
    b"9" * 400,
    b"null",
    b"\xff",
]
PIECES += [bytes([byte]) for byte in b',;\n"{}[]:. \t|\x00\x82']


@given(
    st.sampled_from(
        [b"", b"id,score,trial,x\n", b'{"id": "a", "score": ', b'{"id": 1, "score": 1, "trial": ']
    ),
    st.lists(st.sampled_from(PIECES), max_size=14),
)
@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_bytes_give_outcomes_or_a_message(tmp_path, opening, pieces):
    (tmp_path / "results").write_bytes(opening + b"".join(pieces))
    try:
        outcomes = read_results(tmp_path / "results").outcomes
    except InputError as error:
        assert "results" in str(error)
    else:
        assert outcomes and all(outcome.task for outcome in outcomes)


@pytest.mark.parametrize("labels", [("0", "1"), ("a", "b")])
def test_trials_are_numbered_across_the_files_of_one_import(tmp_path, labels):
    for label, score in zip(labels, (1, 0), strict=True):
        (tmp_path / f"t{label}.csv").write_text(f"task,trial,score\nx,{label},{score}\n")
    outcomes = read_results(tmp_path / "t*.csv").outcomes
    assert [(outcome.trial, outcome.score) for outcome in outcomes] == [(1, 1), (2, 0)]
