"""What the audit found, and how the figures were made."""

from collections import defaultdict

from memtoll.analyzer.document.blocks import Item, Section
from memtoll.analyzer.document.numbers import points_range, series
from memtoll.analyzer.render.sections import OptionalText, aside, bullets, section
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.options import OWNER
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
    if cluster == OWNER:
        unit = "the owner"
    rates = "cluster-robust" if report.settings.large_clusters else "Wilson"
    methods = _comparison_methods(report) if report.comparisons else []
    return section("method", "Method", aside(f"The unit is {unit}. Rates have {rates} intervals.", *methods))


def _comparison_methods(report: Report) -> list[OptionalText]:
    settings = report.settings
    repeats = dict.fromkeys(it.kind for it in report.repeats)
    names = {
        "tango": "Tango's score interval",
        "adjusted-wald": "an adjusted Wald interval",
        "cr2": "a cluster-robust (CR2) interval",
        "crossed": f"an interval that counts {series([*repeats, 'tasks'])} alike",
        "bootstrap": f"a percentile bootstrap interval ({RESAMPLES:,} resamples, seed {settings.seed}), "
        "which is too narrow when few tasks differ",
    }
    used = [names[method] for method in names if any(c.method == method for c in report.comparisons)]
    several = sum((c.p is not None or c.stop is not None) and not c.primary for c in report.comparisons) > 1
    fixed = not report.comparisons or not all(c.stop for c in report.comparisons)
    signs_alone = not report.contrasts and all(c.method in ("tango", "none") for c in report.comparisons)
    wide = (c for c in report.comparisons if c.worst_case_interval)
    worst = series(f"{points_range(c.worst_case_interval)} for {c.label}" for c in wide)
    return [
        bool(used) and f"A gain has {' or '.join(used)}.",
        bool(worst) and f"That assumes no rare, unseen kind of cluster. The worst case is {worst}.",
        bool(report.contrasts)
        and settings.interval == "default"
        and f"A change of gain has {names['cr2' if settings.large_clusters else 'adjusted-wald']}.",
        fixed
        and bool(used)
        and f"Each p is from a two-sided {'exact sign' if signs_alone else 'sign-flip'} test.",
        fixed
        and f"An arm {'is better or worse' if report.head_to_head else 'helps or harms'} when its interval "
        "excludes 0 and p is under 0.05"
        + (" after Holm's adjustment; intervals are not adjusted" if several else "")
        + ".",
        any(c.method == "crossed" for c in report.comparisons)
        and "The intervals of rates, harm, ratios and changes count the orders or builds too, and each p is "
        "raised to agree with its interval.",
        any(c.stop for c in report.comparisons)
        and "An arm that may stop early is judged by an exact group-sequential sign-flip test"
        + (", at an equal part of the 5% level." if several else "."),
        any(c.if_missing for c in report.comparisons)
        and "A verdict must also hold with every missing score set against it.",
        any(c.primary for c in report.comparisons) and "The primary comparison stands unadjusted.",
        settings.margin is not None
        and f"It is equivalent when its whole interval is within {100 * settings.margin:g} points of 0.",
        any(c.cost_ratio and c.cost_ratio.interval for c in report.comparisons)
        and "Cost ratios have jackknife intervals.",
    ]
