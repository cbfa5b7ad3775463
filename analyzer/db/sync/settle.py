"""What a call's row takes from other calls, which may come later or in another segment."""

from duckdb import DuckDBPyConnection

_WITH_LIBRARY = "run IN (SELECT run FROM tape_libraries)"
_UNTAGGED = "purpose_source IS NULL AND api <> 'other'"
_SET_TASK = "UPDATE tape_calls SET purpose = 'task', purpose_source = 'library'"

_STATEMENTS = (
    # Once a run has shown a library, the calls that are not memory's are the task's.
    f"{_SET_TASK} WHERE {_UNTAGGED} AND {_WITH_LIBRARY}",
    # So are calls from the very same stack in a run with no library: the same agent, as its own baseline.
    # That is worked out afresh, since later rules may have given the stack another purpose.
    f"""
    UPDATE tape_calls SET purpose = 'untagged', purpose_source = NULL
    WHERE purpose_source = 'library' AND NOT {_WITH_LIBRARY}
    """,
    f"""
    {_SET_TASK} WHERE {_UNTAGGED}
        AND site IN (SELECT site FROM tape_calls WHERE purpose_source = 'library' AND purpose = 'task')
    """,
    # A worker that also makes task calls runs whole tasks, and its user waits for what it does.
    """
    UPDATE tape_calls SET is_background = (run, worker) NOT IN (
        SELECT DISTINCT (run, unnest(string_split(site, chr(10)))) FROM tape_calls
        WHERE NOT is_memory AND api <> 'other'
            AND run IN (SELECT run FROM tape_calls WHERE worker IS NOT NULL)
    )
    WHERE worker IS NOT NULL
    """,
)


def settle_calls(db: DuckDBPyConnection) -> None:
    for statement in _STATEMENTS:
        db.execute(statement)
