"""The notes and sections that an ablation adds to its report."""

from collections.abc import Sequence

from msgspec.structs import replace

from memtoll.analyzer.audit.checks.incomplete import ERRORS_ADVICE
from memtoll.analyzer.audit.finding import Finding, evidence
from memtoll.analyzer.document.blocks import Block, Item, Section
from memtoll.analyzer.document.numbers import (
    count,
    counted,
    p_clause,
    percent,
    points,
    points_range,
    series,
    usd,
)
from memtoll.analyzer.render.sections import OptionalText, aside, bullets, paragraph, table
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.saved import EntryEffect
from memtoll.analyzer.stats import ALPHA
from memtoll.harness.ablate.asking import BASELINE, PLACEBO
from memtoll.harness.ablate.attribution import Attribution
from memtoll.harness.ablate.plan import AblationPlan, describe_skips
from memtoll.harness.ablate.report.model import Ablation, RateDifference
from memtoll.harness.ablate.scoring import ByExpected, ByJudge
from memtoll.proxy.common.text import one_line

_MOST_HARMFUL, _MOST_ROWS, _LONGEST_TEXT = 10, 20, 100
_ONE_STEP = (
    "This measures one step: each task's last call that held memory was asked again, with it and without. "
    "Earlier turns may already carry what memory said. The costs are those of that step, and leave out "
    "memory's own calls."
)
UNSCORED = "Nothing was scored, so there is no verdict: a changed answer may be better or worse."
_UNFINISHED = "The ablation is unfinished. Run the same command again to go on; no answer is paid for twice."
_ASK_AGAIN = "Run the same command again: it repeats the calls that failed or gave no verdict."


def with_errors_told(report: Report, errors: Sequence[tuple[str, int]]) -> Report:
    """`memtoll show` cannot read an ablation's calls, so the finding lists each error and its count."""

    def told(findings: Sequence[Finding]) -> tuple[Finding, ...]:
        lines = [f"{counted(n, 'episode')}: {_shortened(error)}" for error, n in errors]
        return tuple(
            replace(each, evidence=evidence([*each.evidence, *lines]), advice=_ASK_AGAIN)
            if each.advice == ERRORS_ADVICE
            else each
            for each in findings
        )

    comparisons = tuple(replace(each, caveats=told(each.caveats)) for each in report.comparisons)
    return replace(report, findings=told(report.findings), comparisons=comparisons)


def notes(plan: AblationPlan, ablation: Ablation) -> tuple[str, ...]:
    scoring = ""
    if isinstance(plan.scorer, ByExpected):
        scoring = f"Answers were matched with the expected ones by `{plan.scorer.match}`."
    elif isinstance(plan.scorer, ByJudge):
        scoring = (
            f"The judge, {plan.scorer.model}, was shown the conversation with its memory, and the two "
            "answers in both orders, but not which had memory. It knows no other fact about the user, so it "
            "cannot tell that a memory is false or stale. A score is 1 for an answer preferred both times, 0 "
            "for the other, and a half for a tie: it is not a success rate."
        )
    unfinished = "" if ablation.finished else _UNFINISHED
    return tuple(filter(None, (unfinished, _ONE_STEP, scoring, describe_skips(ablation.skipped))))


def sections(
    plan: AblationPlan, ablation: Ablation, entries: Sequence[EntryEffect], found: Attribution | None
) -> tuple[Section, ...]:
    parts = {
        ("answer", "Answer"): _changes(plan, ablation) if plan.scorer is None else (),
        ("entries", "Entries"): _entries(entries, found, ablation) if entries else (),
        ("placebo", "Placebo"): _placebo(plan, ablation.against_placebo) if ablation.against_placebo else (),
    }
    return tuple(
        Section(key, title, tuple(filter(None, blocks)), leading=True)
        for (key, title), blocks in parts.items()
        if blocks
    )


def _gap(found: RateDifference) -> str:
    spread = ""
    if found.interval and found.p is not None:
        spread = f" (95% interval {points_range(found.interval)}, {p_clause(found.p)})"
    return f"{points(found.rate - found.reference_rate)} points{spread}"


def _changes(plan: AblationPlan, ablation: Ablation) -> list[Block | None]:
    how = {BASELINE: "Without memory", PLACEBO: "With a placebo"}
    lines = [
        Item(
            f"{how[arm]}, {percent(found.rate)} of {counted(found.tasks, 'answer')} differ from the recorded "
            f"one. Asked again unchanged, {percent(found.reference_rate)} do. "
            f"Beyond noise, that is {_gap(found)}."
        )
        for arm, found in ablation.answer_changes.items()
    ]
    is_noisy = any(found.reference_rate > 0.5 for found in ablation.answer_changes.values())
    return [
        paragraph(UNSCORED),
        bullets(lines),
        paragraph(
            is_noisy
            and "The model seldom repeats its words, so this cannot show most of what memory changes.",
            "For a verdict, give --expected FILE or --judge MODEL.",
            bool(plan.source.expected)
            and "The run's outcomes hold expected answers: --expected alone uses them.",
        ),
    ]


def _placebo(plan: AblationPlan, found: RateDifference) -> list[Block | None]:
    meaning = "The data cannot tell the memory from mere extra text."
    if found.p is not None and found.p <= ALPHA:
        meaning = "What the memory says matters, and not only its length."
    has_owners = all(recorded.owner for recorded in plan.tasks)
    return [
        paragraph(
            f"On {counted(found.tasks, 'task')}, memory scores {percent(found.rate)} against the placebo's "
            f"{percent(found.reference_rate)}: {_gap(found)}.",
            meaning,
        ),
        aside(
            "The placebo swaps each entry for another owner's of about the same length.",
            not has_owners
            and "Where a task names no owner, they are other tasks' entries, which may be the "
            "same user's and may help.",
        ),
    ]


def _entries(
    entries: Sequence[EntryEffect], found: Attribution | None, ablation: Ablation
) -> list[Block | None]:
    rows: list[dict[str, OptionalText]] = [
        {
            "Entry": _shortened(entry.text),
            "Injected": count(entry.injections),
            "Tokens": count(entry.tokens),
            "Cost": entry.cost_usd is not None and usd(entry.cost_usd),
            "Rescued": found is not None and count(len(entry.helped_tasks)),
            "Harmed": found is not None and count(len(entry.harmed_tasks)),
        }
        for entry in entries[:_MOST_ROWS]
    ]
    rest = len(entries) > len(rows) and f"The JSON report has all {len(entries):,} entries."
    if found is None:
        why = "that needs scores" if ablation.scoring is None else "the comparison is unfinished"
        return [paragraph(f"No entry was tested, as {why}."), table(rows), aside(rest)]
    harmful = [entry for entry in entries if entry.harmed_tasks]
    helpful = sum(bool(entry.helped_tasks) for entry in entries)
    unexplained = found.changed_tasks - len({test.recorded.task for test in found.named})
    return [
        paragraph(
            f"Of {counted(len(entries), 'entry', 'entries')}, {len(harmful) or 'none'} harmed a task and "
            f"{helpful or 'none'} rescued one.",
            _idle_share(entries) if ablation.finished else "Some tests are unfinished, so there may be more.",
        ),
        bullets(
            Item(_shortened(entry.text), (f"Tasks: {series(entry.harmed_tasks)}.",), "harms")
            for entry in harmful[:_MOST_HARMFUL]
        ),
        table(rows),
        aside(
            f"Entries were left out one at a time, only in the {counted(found.changed_tasks, 'task')} whose "
            f"result changed. One is named after at least {found.repeats} repeats with it and without; the "
            f"chance of naming any by noise is at most {percent(ALPHA)}.",
            bool(unexplained) and f"In {unexplained:,} of those tasks, no single entry was named.",
            "Entries that say the same thing hide each other, so no effect seen does not mean no use.",
            rest,
        ),
    ]


def _idle_share(entries: Sequence[EntryEffect]) -> str:
    idle = [entry for entry in entries if not (entry.helped_tasks or entry.harmed_tasks)]
    dollars, total = (sum(entry.cost_usd or 0 for entry in part) for part in (idle, entries))
    if total and all(entry.cost_usd is not None for entry in entries):
        return (
            f"Injecting them cost {usd(total)}, of which {usd(dollars)} ({percent(dollars / total)}) went on "
            "entries with no effect seen."
        )
    tokens, all_tokens = (sum(entry.tokens for entry in part) for part in (idle, entries))
    return (
        f"{percent(tokens / all_tokens)} of their injected tokens had no effect seen." if all_tokens else ""
    )


def _shortened(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= _LONGEST_TEXT else line[: _LONGEST_TEXT - 1] + "…"
