"""Invented files in the shapes of LoCoMo and LongMemEval. Each owner's text holds its own `mark`."""

import json

from memtoll.harness.study.plan.kind import TemplateOptions
from memtoll.harness.study.plan.load import init_study


def mark(number):
    return f"zq{number}x"


def conversation(number, extra_questions=0):
    own = mark(number)

    def turn(name, text, **more):
        return {"speaker": "Ana", "dia_id": name, "text": f"{own} {text}", **more}

    def asked(text, category, evidence, **answer):
        return {"question": f"{own}: {text}", "category": category, "evidence": evidence, **answer}

    return {
        "sample_id": f"conv-{number}",
        "conversation": {
            "speaker_a": "Ana",
            "speaker_b": "Bo",
            "session_10": [turn("D10:1", "Moved house.", blip_caption="a red door")],
            "session_10_date_time": "9:05 am on 1 June, 2023",
            "session_2": [turn("D2:1", f"My locker code is {4000 + number}."), turn("D2:2", "Nice weather.")],
            "session_2_date_time": "1:56 pm on 8 May, 2023",
            "session_11_date_time": "9:05 am on 2 June, 2023",
        },
        "qa": [
            asked("What is the locker code?", 4, ["D2:01"], answer=4000 + number),
            asked("Which locker and where?", 1, ["D2:1; D:10:1", "D99:1"], answer="SECRET"),
            asked("Who won the race?", 5, ["D2:2"], adversarial_answer="SECRET"),
            *(asked(f"Question {n}?", 2, [], answer="SECRET") for n in range(extra_questions)),
        ],
        "observation": "SECRET",
        "session_summary": "SECRET",
        "event_summary": "SECRET",
    }


def chat_question(number, suffix=""):
    own = mark(number)
    return {
        "question_id": f"q{number}{suffix}",
        "question_type": "multi-session" if number % 2 else "single-session-user",
        "question": f"{own}: {'Who won the race?' if suffix else 'What is my locker code?'}",
        "answer": "SECRET" if suffix else 4000 + number,
        "question_date": "2023/05/30 (Tue) 23:40",
        "haystack_session_ids": ["answer_SECRET", "filler", "filler"],
        "haystack_dates": ["2023/05/20 (Sat) 14:00", "2023/05/20 (Sat) 02:21", "2023/05/21 (Sun) 02:21"],
        "haystack_sessions": [
            [{"role": "user", "content": f"{own} My locker code is {4000 + number}.", "has_answer": True}],
            [{"role": "user", "content": f"{own} Hello."}, {"role": "assistant", "content": f"{own} Hi."}],
            [{"role": "user", "content": f"{own} Hello.", "has_answer": False}],
        ],
        "answer_session_ids": ["answer_SECRET"],
    }


def benchmark_study(folder, template, entries, edits=(), **options):
    """The template's study over `entries`, with each pair of `edits` replaced. Returns its file."""
    (folder / "data.json").write_text(json.dumps(entries))
    init_study(folder, template, TemplateOptions("bench", folder, data="data.json", **options))
    file = folder / "study.toml"
    for old, new in edits:
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
    return file
