"""The last words of `memtoll run` and `memtoll proxy`: what memory took of the bill."""

from memtoll.proxy.server.summary import ProxySummary

_SHOWS_MEMORY = """
    SELECT 1 FROM (
        SELECT run FROM tape_calls
        WHERE is_memory OR is_memory_turn OR injected_tokens > 0 OR memory_tool_tokens > 0
        UNION SELECT run FROM tape_libraries
    )
    WHERE list_contains(?::TEXT[], run)
"""


def sync_and_describe_toll(summary: ProxySummary) -> str:
    """Bring the database up to date. The text is empty if the calls show no memory."""
    from memtoll.analyzer.db.connect import connect, sync  # slow to load, like those below

    store = summary.config.store
    if not summary.calls:
        sync(store)
        return ""
    with connect(store) as db:
        if not db.execute(_SHOWS_MEMORY, [list(summary.runs)]).fetchall():
            return ""
        from memtoll.analyzer.render.sections.toll import closing_lines
        from memtoll.analyzer.report.toll.recording import load_recording_toll

        return "\n".join(closing_lines(load_recording_toll(db, summary.runs)))
