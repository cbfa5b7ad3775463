"""The report's records about memory's toll. The invariants of `report/model/` hold here too."""

from typing import Literal

from msgspec import Struct

from memtoll.proxy.common.cell import CellKey


class LibraryVersion(Struct, frozen=True):
    name: str
    version: str | None

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


class Toll(Struct, frozen=True, kw_only=True):
    """Memory's dollars by cause. No dollar is in two parts. A part is None if it cannot be seen or priced."""

    own_calls_usd: float | None = None
    tool_turns_usd: float | None = None
    """The whole of each task call whose reply only calls memory tools."""
    tool_definitions_usd: float | None = None
    injected_usd: float | None = None
    """These two are inside the other task calls, at the cache's rates where they were cached."""
    services_usd: float | None = None
    usd: float | None = None
    """The sum of the known parts."""
    share: float | None = None
    """Of the cell's dollars. None when those are only a lower bound."""


class Seconds(Struct, frozen=True, kw_only=True):
    median_s: float
    p95_s: float
    total_s: float


class MemoryTime(Struct, frozen=True, kw_only=True):
    """How long memory's calls and tool turns took. Calls that overlap count once."""

    per: Literal["task", "call"]
    """What the median and the percentile are over: episodes, or task calls where those name no task."""
    blocking: Seconds
    background: Seconds
    """In a worker, or in an ingestion command of its own."""


class OwnerCost(Struct, frozen=True, kw_only=True):
    owner: str
    uses: int
    """Its episodes, less those of unscored tasks."""
    write_usd: float | None
    read_usd: float | None


class Writing(CellKey, frozen=True, kw_only=True):
    """A cell's toll as writing and reading, and what it would cost if its memories were used more or less."""

    write_usd: float | None
    read_usd: float | None
    upfront_usd: float | None
    """The writing that came before the tasks that use it, and so does not grow with their number."""
    memories: int
    """One for each owner, or one in all."""
    uses: float
    """The episodes that each memory serves: as asked for, or else as run."""
    upfront_per_use_usd: float | None
    cost_per_task_usd: float | None
    cost_ratio: float | None
    """These three are at that number of uses."""
    break_even_uses: int | None
    """The uses of each memory after which the arm has cost less than the baseline. None: it never has."""
    owners: tuple[OwnerCost, ...]
