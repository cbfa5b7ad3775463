"""What to tell the user once a wrapped command has ended."""

from collections.abc import Iterator

from memtoll.harness.wrap import Wrapped
from memtoll.harness.wrap.journal import uncaptured_notice
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.common.text import counted, one_line
from memtoll.proxy.rules.purposes import UNTAGGED
from memtoll.proxy.rules.sites import each_site
from memtoll.proxy.server.start import RunningProxy
from memtoll.proxy.server.summary import ProxySummary

_CHANGES_LISTED = 20


def run_warnings(
    proxy: RunningProxy, summary: ProxySummary, wrapped: Wrapped, *, hook: bool, in_study: bool = False
) -> Iterator[Notice]:
    """The ways in which the recording may be less than the user thinks. A study resumes by itself."""
    for place, calls in wrapped.journal.uncaptured.items():
        yield uncaptured_notice(counted(calls, "model call"), place)
    for fault in wrapped.journal.faults:
        yield Notice(f"The hook failed while {fault}. Some calls may be untagged or unrecorded.")
    if not summary.calls and wrapped.exit_status and not wrapped.journal.uncaptured:
        yield Notice(
            f"No call reached memtoll before the command ended with status {wrapped.exit_status}. "
            "Its own output says why."
        )
    elif not summary.calls and not wrapped.journal.uncaptured:
        yield Notice(
            "No call reached memtoll. If the command has a fixed host, capture that host. "
            "Unless the command is Python, intercept its calls too.",
            ("capture", "intercept"),
        )
    if not summary.purposes:
        return
    failed = sum(totals.failed for totals in summary.purposes.values())
    if failed and proxy.config.goes_upstream and not proxy.halt:
        text = f"{counted(failed, 'call')} failed, which a runner may hide or score as a failed task."
        resume = f"`memtoll run --replay {proxy.config.replay or proxy.run} --on-miss record`"
        yield Notice(text if in_study else f"{text} {resume} tries them again.")

    rules = proxy.config.rules
    task_sites = dict.fromkeys(site for rule in rules.task for site in each_site(rule.site))
    needs_hook = (
        bool(task_sites) or any(rule.site for rule in rules.purpose) or any(rule.site for rule in rules.owner)
    )
    untagged = summary.purposes[UNTAGGED].calls if UNTAGGED in summary.purposes else 0
    if hook and needs_hook and not wrapped.journal.hooked:
        yield Notice(
            "The hook never ran, so no call has a site or a task from the rules. It needs Python 3.9+ "
            "without -I, -E or -S, and a script that sets PYTHONPATH must keep what was there."
        )
    elif hook and task_sites and not any(call.task for call in summary.read_calls()):
        sites = ", ".join(task_sites)
        yield Notice(f"The task rules matched no call. They look for these functions on the stack: {sites}.")
    if untagged and rules.purpose:
        matched = "no call" if len(summary.purposes) == 1 else f"all but {counted(untagged, 'call')}"
        yield Notice(
            f"The purpose rules matched {matched}. `memtoll tags suggest` writes rules for this runner."
        )


def changed_outcomes(proxy: RunningProxy) -> list[str]:
    """The tasks that a replay or a resume scored differently."""
    from memtoll.analyzer.db.connect import connect

    with connect(proxy.config.store) as db:
        changes = db.sql(
            "SELECT task, trial, old_score, new_score FROM score_changes WHERE run = ? ORDER BY task, trial",
            params=[proxy.run],
        ).fetchall()
    if not changes:
        return [] if proxy.config.goes_upstream else ["No outcome changed."]
    lines = [f"{counted(len(changes), 'outcome')} changed:"]
    for task, trial, *scores in changes[:_CHANGES_LISTED]:
        change = " -> ".join("none" if score is None else f"{score:g}" for score in scores)
        which = f" (trial {trial})" if trial > 1 else ""
        lines.append(f"  {one_line(task)}{which}: {change}")
    if len(changes) > _CHANGES_LISTED:
        lines.append("  For the rest: memtoll sql 'FROM score_changes'")
    return lines
