"""Two mistakes in recording a baseline with `--without-memory`, which `memtoll run` and `proxy` warn of."""

from memtoll.analyzer.cli import note
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.store.runs import Run, move_command, read_runs

_RULES_IN_USE = """
    SELECT run, rules FROM (
        SELECT run, rules, started_at AS given_at FROM tape_runs
        UNION ALL SELECT run, rules, given_at FROM tape_retags
    )
    WHERE len(rules) > 0 ORDER BY given_at DESC
"""


def _marks_memory(rules: Rules) -> bool:
    return bool(rules.injected or rules.memory_tool)


def warn_of_missing_rules(config: ProxyConfig) -> None:
    """Before anything is paid for: earlier runs needed rules to find their memory, and this one has none."""
    is_new_baseline = config.without_memory and config.replay is None
    if not is_new_baseline or _marks_memory(config.rules) or not read_runs(config.store):
        return
    from memtoll.analyzer.db.connect import connect  # slow to load

    with connect(config.store) as db:
        in_use = db.execute(_RULES_IN_USE).fetchall()
    if marked := next((run for run, texts in in_use if _marks_memory(parse_rules(texts))), None):
        note(
            f"Rules mark the memory of the run {marked}, and this run was given none that do. Unless memtoll "
            "knows the agent's library, nothing will be removed. If it is the same agent, stop now and add "
            "the same --rules FILE or --preset NAME.",
            "Warning",
        )


def _cells(run: Run) -> set[str]:
    """Calls that name no arm join the cell that their run is scored as."""
    contents = run.contents
    return {cell.label for cell in [scoring.cell for scoring in contents.scorings] or contents.attempts}


def warn_of_mixed_arm(config: ProxyConfig, name: str) -> None:
    """Once the run has ended: its cell now holds runs both with memory and without."""
    runs = read_runs(config.store)
    if config.replay is not None or name not in runs:
        return
    own = runs[name]
    for other in runs.values():
        start = other.start
        is_unlike = start.without_memory != config.without_memory and start.cell == own.start.cell
        if is_unlike and other.root == other.name and (shared := _cells(own) & _cells(other)):
            without, with_memory = (name, other.name) if config.without_memory else (other.name, name)
            undo = move_command([name], "none" if config.without_memory and config.arm != "none" else "ARM")
            note(
                f"The run {with_memory} had its memory and {without} did not, but both are in the arm "
                f"{min(shared)}, which pools them. Give each side its own --arm. To move this run: {undo}.",
                "Warning",
            )
            return
