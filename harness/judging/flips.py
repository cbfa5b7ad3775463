"""What a judge's verdicts change, in words."""

from collections.abc import Mapping, Sequence

from memtoll.analyzer.db.answers import Answer
from memtoll.proxy.common.text import one_line, shortened

_SHOWN_CHARACTERS = 200


def flipped(answers: Sequence[Answer], verdicts: Mapping[str, bool]) -> list[Answer]:
    """Those whose stored score was a plain pass or failure, and whose verdict is the opposite."""
    return [answer for answer in answers if answer.id in verdicts and answer.score == 1 - verdicts[answer.id]]


def tally(answers: Sequence[Answer], verdicts: Mapping[str, bool]) -> list[dict[str, str | int]]:
    """One row for each cell."""
    rows: list[dict[str, str | int]] = []
    for cell in dict.fromkeys(answer.cell for answer in answers):
        own = [answer for answer in answers if answer.cell == cell]
        changes = [verdicts[answer.id] for answer in flipped(own, verdicts)]
        rows.append(
            {
                "cell": cell.label,
                "answers": len(own),
                "were_right": sum(answer.score == 1 for answer in own),
                "judged_right": sum(verdicts.get(answer.id, False) for answer in own),
                "to_right": changes.count(True),
                "to_wrong": changes.count(False),
                "no_verdict": sum(answer.id not in verdicts for answer in own),
            }
        )
    return rows


def flip_row(answer: Answer) -> dict[str, object]:
    return {
        "cell": answer.cell.label,
        "task": answer.task,
        "trial": answer.trial,
        "now": "wrong" if answer.score else "right",
        "question": answer.question,
        "expected": answer.expected,
        "answer": answer.output,
    }


def describe_flip(answer: Answer) -> str:
    row = flip_row(answer)
    lines = [
        one_line(
            f"NOW {str(row['now']).upper()}  {answer.cell.label}, task {answer.task}, trial {answer.trial}"
        )
    ]
    for label in ("question", "expected", "answer"):
        text = one_line(" ".join(str(row[label]).split()))
        lines.append(f"  {label:<9}{shortened(text, _SHOWN_CHARACTERS, '...')}")
    return "\n".join(lines)
