"""Memory's toll: its share of the dollars by cause, its share of the tokens, and the time that it adds."""

from collections.abc import Iterable, Sequence

from msgspec.structs import asdict

from memtoll.analyzer.document.blocks import Paragraph, Section, TableBlock
from memtoll.analyzer.document.numbers import percent, seconds, series, usd
from memtoll.analyzer.render.sections import OptionalText, aside, paragraph, section, table
from memtoll.analyzer.render.sections.costs import pooled
from memtoll.analyzer.report.model import Report
from memtoll.analyzer.report.model.cells import ArmTotals, Cell, Totals
from memtoll.analyzer.report.toll.model import LibraryVersion, Toll
from memtoll.analyzer.report.toll.recording import RecordingToll
from memtoll.proxy.common.text import one_line

_ONLY_CELL = "this agent"
CAUSES = {
    "own_calls_usd": "its own calls",
    "tool_turns_usd": "tool turns",
    "tool_definitions_usd": "tool definitions",
    "injected_usd": "injected text",
    "services_usd": "services",
}


def causes(toll: Toll) -> dict[str, float]:
    """The causes that cost something, by name."""
    return {CAUSES[key]: amount for key, amount in asdict(toll).items() if key in CAUSES and amount}


def shows_causes(cell: Cell) -> bool:
    """A runner's own columns do not: they hide what is inside a task's prompt."""
    return bool(cell.cost_source == "calls" and cell.toll and cell.toll.usd)


def _found(libraries: Iterable[LibraryVersion], shows_memory: bool) -> str:
    if not (names := series(library.label for library in libraries)):
        return ""
    return (
        f"Found {names}." if shows_memory else f"The agent imports {names}, but no call shows memory in use."
    )


def _shows_memory(report: Report) -> bool:
    return bool(report.builds or report.spending.unused_memory_calls) or any(
        cell.injected_tokens or cell.memory_time or (cell.toll and cell.toll.usd != 0)
        for cell in report.cells
    )


def _toll_sentences(toll: Toll, whole_usd: float, spender: str) -> str:
    """How much of `whole_usd` is memory's, and why."""
    parts = sorted(causes(toll).items(), key=lambda part: -part[1])
    if toll.share is None:
        amounts = series(f"{usd(amount)} for {cause}" for cause, amount in parts)
        text = f"Memory is at least {usd(toll.usd)} of what {spender} spends: {amounts}."
    else:
        shares = series(f"{percent(amount / whole_usd)} for {cause}" for cause, amount in parts)
        why = f": {shares}" if len(parts) > 1 else f", all for {parts[0][0]}"
        text = f"Memory is {percent(toll.share)} of what {spender} spends{why}."
    if toll.injected_usd is None:
        text += " That leaves out any memory inside task prompts, as no [[injected]] rule finds it."
    return text


def _how_to_price(service: str) -> str:
    return (
        f"The memory service {service} has no price, so the cost is a lower bound. In a file, write "
        f'["{service}"] and under it per_call = its fee in USD, then run `memtoll report --prices FILE`.'
    )


def headline(report: Report) -> Paragraph | None:
    """For the answer: the toll of the recommended cell, else of the primary one, else the largest share.

    Without priced calls, it is in tokens.
    """
    primary = [comparison.key for comparison in report.comparisons if comparison.primary]
    primary = [report.recommendation.key] if report.recommendation else primary
    if tolls := [(cell.toll, cell) for cell in report.cells if cell.toll and shows_causes(cell)]:
        toll, cell = max(tolls, key=lambda it: (it[1].key in primary, it[0].share or 0, it[0].usd))
        spender = _ONLY_CELL if len(report.cells) == 1 else cell.label
        sentences: list[OptionalText] = [_toll_sentences(toll, cell.cost_usd or 0, spender)]
    else:
        first = [arm for arm in report.arms if any(key.arm == arm.arm for key in primary)]
        sentences = [*filter(None, _token_shares(first))] or _token_shares(report.arms)
    unpriced = (p.model for p in report.prices if p.is_service and p.model and not p.price)
    return paragraph(
        _found(report.libraries, _shows_memory(report)), *sentences, *map(_how_to_price, unpriced)
    )


def closing_lines(recording: RecordingToll) -> list[str]:
    """The headline, for the end of a recording."""
    tolls = [
        _toll_sentences(toll, whole_usd, _ONLY_CELL if len(recording.cells) == 1 else one_line(cell.label))
        for cell, (toll, whole_usd) in recording.cells.items()
        if toll.usd
    ]
    untested = series(
        library.label if library.version else f"an unknown version of {library.name}"
        for library, is_tested in recording.libraries.items()
        if not is_tested
    )
    warning = f"This run used {untested}, which is untested, so some of memory's cost may be missed."
    if not recording.shows_memory:
        warning = (
            "If the agent did use it, its calls were not recognised: `memtoll tags suggest` drafts rules."
        )
    lines = [
        " ".join([_found(recording.libraries, recording.shows_memory), *tolls[:1]]).strip(),
        *tolls[1:],
        *map(_how_to_price, recording.unpriced_services),
        untested and warning,
    ]
    return list(filter(None, lines))


def _token_shares(arms: Sequence[ArmTotals]) -> list[OptionalText]:
    if not arms:
        return []
    arm = max(arms, key=lambda arm: (arm.memory_share.input or 0) + (arm.memory_share.injected or 0))
    shares = arm.memory_share
    dollars = f" and {percent(shares.cost)} of the dollars" if shares.cost is not None else ""
    calls = (
        f"Memory's own calls are {percent(shares.input)} of the input tokens{dollars} in the {arm.arm} arm."
    )
    injected = percent(shares.injected)
    further, where = ("a further ", "") if shares.input else ("", f" in the {arm.arm} arm")
    inside = f"Memory injected into task prompts is {further}{injected} of the input tokens{where}."
    return [bool(shares.input) and calls, bool(shares.injected) and inside]


def toll(report: Report) -> Section:
    tolls = [cell.toll for cell in report.cells if cell.toll]
    return section(
        "toll",
        "Memory's toll",
        _by_cause(report.cells),
        aside(
            any(toll.tool_turns_usd for toll in tolls)
            and "A tool turn is a task call that only calls memory tools; it counts whole, and nowhere else.",
            any(toll.tool_definitions_usd or toll.injected_usd for toll in tolls)
            and "Text inside task prompts is priced at the cache's rate where it was cached.",
        ),
        *_shares(report),
        _time(report.cells),
    )


def _by_cause(cells: Sequence[Cell]) -> TableBlock | None:
    tolls = [
        (cell, toll) for cell in cells if (toll := cell.toll) and (toll.usd or cell.memory_cost_usd is None)
    ]
    if not any(shows_causes(cell) or cell.memory_time for cell, _ in tolls):
        return None
    rows = []
    for cell, toll in tolls:
        row: dict[str, OptionalText] = {"Cell": cell.label}
        for key, cause in CAUSES.items():
            amount = getattr(toll, key)
            is_unpriced = amount is None and key != "injected_usd" and cell.cost_source == "calls"
            row[cause.removeprefix("its ").capitalize()] = bool(amount or is_unpriced) and usd(amount)
        rows.append(row | {"Toll": usd(toll.usd, at_least=toll.share is None), "Share": percent(toll.share)})
    return table(rows, caption="Dollars by cause, and their share of all the cell's dollars")


def _share(fraction: float | None, amount: float | None) -> OptionalText:
    return amount is not None and percent(fraction)


def _shares(report: Report) -> tuple[TableBlock | None, Paragraph | None]:
    arms = [arm for arm in report.arms if arm.memory_input_tokens or arm.injected_tokens]
    has_calls = any(arm.memory_input_tokens for arm in arms)
    labelled: list[tuple[str, Totals]] = []
    for arm in arms:
        labelled += [(cell.label, cell) for cell in report.cells if cell.arm == arm.arm]
        if any(cell.memory_share != arm.memory_share for cell in report.cells if cell.arm == arm.arm):
            labelled.append((pooled(arm, arm.cells), arm))
    rows = [
        {
            "Cell": label,
            "Memory input / all input": has_calls and percent(sums.memory_share.input),
            "Memory output / all output": has_calls and percent(sums.memory_share.output),
            "Memory dollars / all dollars": has_calls and _share(sums.memory_share.cost, sums.cost_usd),
            "Injected tokens / all input": _share(sums.memory_share.injected, sums.injected_tokens),
        }
        for label, sums in labelled
    ]
    return (
        table(rows),
        aside(
            has_calls and "Memory input, output and dollars are those of memory's own calls.",
            any(arm.injected_tokens for arm in arms) and "Injected tokens are its text inside task prompts.",
        ),
    )


def _time(cells: Sequence[Cell]) -> TableBlock | None:
    rows = []
    for cell in cells:
        if time := cell.memory_time:
            row: dict[str, OptionalText] = {"Cell": cell.label, "Per": time.per}
            for title, taken in (("Blocking", time.blocking), ("Background", time.background)):
                shown = taken is time.blocking or taken.total_s > 0
                figures = {"median": taken.median_s, "p95": taken.p95_s, "total": taken.total_s}
                row |= {f"{title} {name}": shown and seconds(value) for name, value in figures.items()}
            rows.append(row)
    return table(
        rows, ["Per"], "Seconds in memory's calls and tool turns. The user waits for the blocking ones"
    )
