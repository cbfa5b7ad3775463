"""The messages that a database holds already, which need not be tokenised or stored again."""

from array import array
from bisect import bisect_left

from duckdb import DuckDBPyConnection


class KnownMessages:
    def __init__(self, db: DuckDBPyConnection) -> None:
        stored = db.sql("SELECT message_id, tokens FROM tape_messages ORDER BY 1").fetchnumpy()
        self._ids = array("Q", stored["message_id"].tobytes())
        self._tokens = array("q", stored["tokens"].tobytes())
        self.added: dict[int, int] = {}
        """The tokens of those since then, by id. Each takes ten times the memory of a stored one."""

    def tokens(self, message_id: int) -> int | None:
        if (tokens := self.added.get(message_id)) is not None:
            return tokens
        place = bisect_left(self._ids, message_id)
        return self._tokens[place] if place < len(self._ids) and self._ids[place] == message_id else None
