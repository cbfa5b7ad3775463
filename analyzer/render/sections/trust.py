"""What the audit found, and how the figures were made."""

from collections import defaultdict

from memtoll.analyzer.render.sections import Entry, aside, bullets, paragraph, section, series
from memtoll.analyzer.report.blocks import Item, Section
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.stats.intervals import RESAMPLES


def audit(report: Report) -> Section:
    reasons = defaultdict(list)
    for check in report.checks_not_run:
        reasons[check.reason].append(check.code)
    return section(
        "audit",
        "Audit",
        bullets(
            Item(
                f"{finding.code}: {finding.message}",
                (*finding.evidence, *filter(None, [finding.advice and f"What to do: {finding.advice}"])),
                finding.severity,
            )
            for finding in report.findings
        ),
        paragraph(
            bool(report.checks_passed) and f"Checked, with nothing found: {', '.join(report.checks_passed)}."
        ),
        aside(*(f"Could not check {series(codes)}: {reason}." for reason, codes in reasons.items())),
    )


def method(report: Report) -> Section:
    if not any(cell.tasks for cell in report.cells):
        return section("method", "Method")
    cluster = report.settings.cluster
    return section(
        "method",
        "Method",
        aside(
            f"The unit is the cluster of tasks that share a {cluster}."
            if cluster
            else "The unit is the task.",
            "Rates have Wilson intervals.",
            *(_comparison_methods(report) if report.comparisons else ()),
        ),
    )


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
        + " after Holm's adjustment; intervals are not adjusted" * several
        + ".",
        any(c.primary for c in report.comparisons) and "The primary comparison stands unadjusted.",
        settings.margin is not None
        and f"It is equivalent when its whole interval is within {100 * settings.margin:g} points of 0.",
        any(c.cost_ratio and c.cost_ratio.interval for c in report.comparisons)
        and "Cost ratios have jackknife intervals.",
    ]
