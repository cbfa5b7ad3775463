"""What the audit found, and how the figures were made."""

from collections import defaultdict

from memtoll.analyzer.document.blocks import Item, Section
from memtoll.analyzer.render.sections import Entry, aside, bullets, section
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.stats.intervals import RESAMPLES

TAPE_DAMAGED = "tape-damaged"


def audit(report: Report) -> Section:
    items = []
    for finding in report.findings:
        advice = [f"What to do: {finding.advice}"] if finding.advice else []
        items.append(
            Item(f"{finding.code}: {finding.message}", (*finding.evidence, *advice), finding.severity)
        )
    if clear := [code for code in report.checks_passed if code != TAPE_DAMAGED]:
        items.append(Item(f"{', '.join(clear)}: checked, and not found.", label="clear"))
    codes = defaultdict(list)
    for check in report.checks_not_run:
        codes[check.reason].append(check.code)
    items += [Item(f"{', '.join(codes[reason])}: {reason}.", label="could not run") for reason in codes]
    return section("audit", "Audit", bullets(items))


def method(report: Report) -> Section:
    if not any(cell.tasks for cell in report.cells):
        return section("method", "Method")
    cluster = report.settings.cluster
    unit = f"the cluster of tasks that share a {cluster}" if cluster else "the task"
    methods = _comparison_methods(report) if report.comparisons else []
    return section("method", "Method", aside(f"The unit is {unit}. Rates have Wilson intervals.", *methods))


def _comparison_methods(report: Report) -> list[Entry]:
    settings = report.settings
    names = {
        "tango": "Tango's score interval",
        "adjusted-wald": "an adjusted Wald interval",
        "bootstrap": f"a percentile bootstrap interval ({RESAMPLES:,} resamples, seed {settings.seed}), "
        "which is too narrow when few tasks differ",
    }
    used = [names[method] for method in names if any(c.method == method for c in report.comparisons)]
    several = sum(c.p is not None and not c.primary for c in report.comparisons) > 1
    signs_alone = not report.contrasts and all(c.method in ("tango", "none") for c in report.comparisons)
    return [
        bool(used) and f"A gain has {' or '.join(used)}.",
        bool(report.contrasts)
        and settings.interval == "default"
        and "A change of gain has an adjusted Wald interval.",
        bool(used) and f"Each p is from a two-sided {'exact sign' if signs_alone else 'sign-flip'} test.",
        "An arm helps or harms when p is under 0.05"
        + (" after Holm's adjustment; intervals are not adjusted" if several else "")
        + ".",
        any(c.primary for c in report.comparisons) and "The primary comparison stands unadjusted.",
        settings.margin is not None
        and f"It is equivalent when its whole interval is within {100 * settings.margin:g} points of 0.",
        any(c.cost_ratio and c.cost_ratio.interval for c in report.comparisons)
        and "Cost ratios have jackknife intervals.",
    ]
