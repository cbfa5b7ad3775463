"""What a study adds to its report, in words."""

from collections.abc import Iterator, Sequence

from memtoll.analyzer.document import numbers
from memtoll.analyzer.document.blocks import Block, Bullets, Item, Paragraph, Section
from memtoll.analyzer.render.sections import bullets, section
from memtoll.analyzer.report.model import Report
from memtoll.harness.study.plan.schema import Split, as_text
from memtoll.harness.study.plan.snapshot import Snapshot
from memtoll.harness.study.verdict.model import ClaimResult, Verdict
from memtoll.harness.study.verdict.statements import evidence_line

_MEANINGS = {
    "SUPPORTED": "Every claim is supported.",
    "PARTIAL": "The claims are neither all supported nor all refuted.",
    "NOT_SUPPORTED": "No claim holds, even in direction.",
    "NOT_RUN": "No claim can be judged yet.",
}
_LEGEND = (
    "SUPPORTED: the claim passes its test, which for a gain uses the report's Holm p. DIRECTION_ONLY: the "
    "estimate agrees with the claim, but it could be chance, or a serious finding puts it in doubt."
)


def scope(snapshot: Snapshot, split: Split, report: Report, models: Sequence[str], methods: int) -> str:
    plan = snapshot.plan()
    trials = max((cell.trials for cell in report.cells), default=0) if snapshot.imported else plan.trials
    tasks = numbers.counted(len(snapshot.tasks[split]), "tuning task" if split == "dev" else "task")
    each = numbers.counted(trials, "trial")
    if methods >= 2:
        scored = [it.tasks for it in report.comparisons or report.cells if it.tasks] or [0]
        if min(scored) < len(snapshot.tasks[split]) and not report.stopping:
            span = " to ".join(f"{count:,}" for count in sorted({min(scored), max(scored)}))
            tasks = f"the {span} scored of its {tasks},"
        if (fewest := min((cell.min_trials for cell in report.cells if cell.tasks), default=trials)) < trials:
            each = f"{fewest} to {each}"
    until = ", run in a seeded order until each arm stopped" if report.stopping else ""
    parts = [f"{tasks} with {each} each{until}"]
    if plan.orders or plan.builds:
        parts[0] += f", every trial {'in its own order' if plan.orders else 'with its own build of memory'}"
    parts += [f"{name} {', '.join(map(as_text, values))}" for name, values in plan.factors.items()]
    if report.stand_in:
        parts.append("a stand-in model, not a language model")
    elif models:
        parts.append(f"the model {', '.join(models)}, as the gateway names it")
    elif plan.model:
        parts.append(f"the model {plan.model}, as the plan names it")
    return f"The verdict holds for {'; '.join(parts)}. {plan.scope}".strip()


def registration(verdict: Verdict, snapshot: Snapshot) -> str:
    if verdict.registration == "exploratory":
        return "This study is exploratory: its plan was not locked."
    if verdict.registration == "locked":
        return "The plan was locked before any test result was recorded."
    existed = (
        "its results" if snapshot.imported else numbers.counted(verdict.episodes_before_lock, "test episode")
    )
    return f"The plan was locked after {existed} existed, so it is not a pre-registration."


def notes(verdict: Verdict, snapshot: Snapshot) -> Iterator[str]:
    """What a reader must know before the figures."""
    if verdict.split == "dev":
        yield "These are the tuning tasks. Only the test tasks give the study's verdict."
    if verdict.registration != "locked":
        yield registration(verdict, snapshot)
    if verdict.deviations:
        yield f"The study has {numbers.counted(len(verdict.deviations), 'deviation')} from its locked plan."
    if changed := verdict.test_looks_under_changed_plan:
        yield (
            f"The test tasks were run again under a changed plan {numbers.counted(changed, 'time')}. "
            "Each such look makes a lucky result more likely."
        )
    if left := sum(waiting.episodes for waiting in verdict.unfinished):
        yield f"The study is unfinished: {left:,} of {verdict.planned_episodes:,} episodes are still to run."
    yield from snapshot.cautions


def way_out(report: Report, is_locked: bool) -> str:
    """How a study gets the recommendation that a serious finding withholds. Empty if none does."""
    serious = [finding for finding in report.findings if finding.severity == "serious"]
    if not serious or all(comparison.gain is None for comparison in report.comparisons):
        return ""
    arms = dict.fromkeys(cell.arm for finding in serious for cell in finding.cells)
    others = {cell.arm for cell in report.cells} - {report.baseline, *arms}
    can_go = others and report.baseline not in arms and all(finding.cells for finding in serious)
    change = f"mend or delete {numbers.series(arms)} in the study's file" if can_go else "mend the cause"
    lock = '`memtoll study lock --reason "why"` and ' if is_locked else ""
    return f"For a recommendation, {change}, then give {lock}`memtoll study run`."


def claim_item(claim: ClaimResult) -> Item:
    text = f"{claim.name} ({claim.statement})" if claim.name else claim.statement
    details = (*map(evidence_line, claim.evidence), *filter(None, [claim.remark]))
    return Item(text, details, label=claim.status)


def deviation_items(verdict: Verdict) -> tuple[Item, ...]:
    return tuple(
        Item(
            f"{deviation.reason} (after {numbers.counted(deviation.episodes_before, 'test episode')})",
            deviation.changes,
            label=f"Deviation {number}",
        )
        for number, deviation in enumerate(verdict.deviations, 1)
    )


def spending(verdict: Verdict) -> str:
    spent = numbers.usd(verdict.spent_usd, at_least=verdict.spend_is_lower_bound)
    cap = "" if verdict.max_spend is None else f" The cap is {numbers.usd(verdict.max_spend)}."
    return f"Spent on the study, with any pilots, builds, tuning and earlier plans: {spent}.{cap}"


def verdict_section(verdict: Verdict) -> Section:
    blocks: tuple[Block, ...] = (Paragraph("The plan makes no claim, so there is no verdict."),)
    if verdict.verdict:
        answer = Paragraph(f"Verdict: {verdict.verdict}. {_MEANINGS[verdict.verdict]}")
        claims = Bullets(tuple(map(claim_item, verdict.claims)))
        blocks = (answer, Paragraph(verdict.scope), claims, Paragraph(_LEGEND, aside=True))
    return Section("claims", "Claims", blocks, leading=True)


def plan_section(verdict: Verdict, snapshot: Snapshot) -> Section:
    left = tuple(f"{it.cell.label}: {numbers.counted(it.episodes, 'episode')}" for it in verdict.unfinished)
    changed = f"Looks at the test tasks under a changed plan: {verdict.test_looks_under_changed_plan}."
    return section(
        "plan",
        "Plan and deviations",
        Paragraph(registration(verdict, snapshot)),
        bullets(deviation_items(verdict)),
        bullets([Item("Unfinished cells", left)]) if left else None,
        None if snapshot.imported else Paragraph(f"{changed} {spending(verdict)}"),
    )
