from tests.support.audits import TASKS, add, checker, task_calls
from tests.support.reports import analyzer

QUESTIONS = ["Where is the key?", "Who rang?", "When is the train?"]


def fill(store):
    add(store, "none", task_calls())
    add(store, "remembering", task_calls(" Notes: none"))
    swapped = [call | {"task": task} for call, task in zip(task_calls(), reversed(TASKS), strict=True)]
    add(store, "shuffled", swapped)
    files = {
        "file": QUESTIONS,
        "retyped": [question.upper().replace("?", " ?") for question in QUESTIONS],
        "resampled": [*QUESTIONS[:2], "What is for tea?"],
    }
    for arm, questions in files.items():
        path = store.root / f"{arm}.csv"
        path.write_text("id,question,success\n" + "".join(f"q{n},{q},1\n" for n, q in enumerate(questions)))
        analyzer(store, "import", path, "--arm", arm)


check = checker("tasks-differ", fill)


def test_one_id_for_two_questions_is_serious_in_files_and_in_calls(check):
    [finding] = check("file", "resampled").findings
    assert finding.severity == "serious"
    assert finding.evidence == ("resampled against file, by question: 1 task (q2)",)
    assert "by the first call: 4 tasks" in check("none", "shuffled").text


def test_a_question_that_was_retyped_or_gained_memory_passes(check):
    assert check("file", "retyped").passed
    assert check("none", "remembering").passed
    assert check("none", "file").not_run
