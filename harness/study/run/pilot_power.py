"""What a study's tasks can detect, counted in the units of inference that its report will use."""

from memtoll.analyzer.document.numbers import counted, points
from memtoll.analyzer.report.options import OWNER, TASK
from memtoll.analyzer.stats.power import detectable_gain, fewest_units
from memtoll.harness.study.plan.load import Study
from memtoll.harness.study.plan.schema import Split

SOME_HARM = 0.05
"""With this share of tasks harmed as well, a gain is harder to see."""


def _planned_units(study: Study, split: Split) -> tuple[str, int]:
    """What the tasks of a unit share, and how many units there are. A task with no value is its own."""
    tasks, cluster = study.snapshot.tasks[split], study.plan.analysis.cluster
    if rule := study.snapshot.rule_for(split):
        return rule.cluster or TASK, rule.units[-1]
    values = [attributes.get(cluster or "") for attributes in tasks.values()]
    if cluster in (None, OWNER):
        values = [study.runner.owner_of(task) or tasks[task].get(OWNER) for task in tasks]
    named = set(filter(None, values))
    if cluster == TASK or len(named) < (1 if cluster else fewest_units()):
        return TASK, len(tasks)
    return cluster or OWNER, len(named) + sum(not value for value in values)


def power_in_words(study: Study, split: Split, shows_owners: bool) -> str:
    """`shows_owners`: the pilot's episodes named owners, which the plan may not know of."""
    tasks, (unit, units) = len(study.tasks(split)), _planned_units(study, split)
    noun = unit if unit in (TASK, OWNER) else "cluster"
    counts = counted(units, noun) + (f" by {unit}" if noun == "cluster" else "")
    harmless, harmful = (detectable_gain(tasks, harm) for harm in (0.0, SOME_HARM))
    if harmless is None or units < fewest_units():
        return f"With {counts}, the study cannot detect a gain of any size. Add {noun}s."
    if units < tasks:
        sentences = [
            f"The report will count {counts}, not {tasks:,} tasks. If the tasks of one {noun} gain or fail "
            f"together, the study can detect a gain of {points(detectable_gain(units))} points; if they are "
            f"independent, {points(harmless)} at best (80% power, one comparison, no task harmed)."
        ]
    else:
        otherwise = f", and {points(harmful)} if {SOME_HARM:.0%} are" if harmful is not None else ""
        sentences = [
            f"With {tasks:,} tasks, the study can detect a gain of {points(harmless)} points if no task is "
            f"harmed{otherwise} (80% power, one comparison)."
        ]
    if shows_owners and unit == TASK and study.plan.analysis.cluster != TASK:
        sentences.append(
            f"If the tasks have {fewest_units()} owners or more, the report will count owners, and the gain "
            "may have to be several times as large."
        )
    if study.plan.orders or study.plan.builds:
        sentences.append("Orders or builds that differ from one another raise that.")
    elif study.plan.trials > 1:
        sentences.append("More trials lower that somewhat.")
    return " ".join(sentences)
