"""The records on a tape: format 1.

Invariants:
- A record is never changed once written; a later record may supersede it.
- A released field keeps its name and meaning. A new field needs a default, so that old tapes still read.
- Records hold facts. Usage, purpose rules and prices are applied when the tape is read.
- Times are seconds since the Unix epoch, by a clock that does not go back: see `clock`.
"""

import os
from typing import Any, Literal

from msgspec import Struct, field

from memtoll.proxy.common.cell import CellKey
from memtoll.proxy.store.clock import now

FORMAT = 1

Origin = Literal["upstream", "replay", "coupled", "miss", "refused"]
"""Who answered: the upstream, a replayed or coupled copy of a recording, or the proxy with a refusal."""

Fault = Literal["unreachable", "reset", "timeout", "too-large", "shutdown"]
"""Why the upstream's response is absent or cut short. Only `unreachable` means that nothing was sent."""


class _TapeRecord(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    id: str = field(default_factory=lambda: os.urandom(12).hex())
    at: float = field(default_factory=now)


class SegmentStart(_TapeRecord, frozen=True, kw_only=True, tag="segment-start"):
    """The first record of every segment. `type` and `format` keep their place in every later format."""

    format: int
    run: str


class SegmentEnd(_TapeRecord, frozen=True, kw_only=True, tag="segment-end"):
    """The last record of a segment that was closed in good order."""


class RunStart(_TapeRecord, frozen=True, kw_only=True, tag="run-start"):
    """A process began to write to a run. A restarted run has several."""

    run: str
    arm: str | None = None
    factors: dict[str, str] = {}
    trial: int | None = None
    upstream: str | None = None
    captures: dict[str, str | None] = {}
    """Each captured host and where its calls went, less any key, so that a resume can do the same."""
    replay_of: str | None = None
    """The first run of the lineage that this run replays or resumes: never itself a replay."""
    resumes: bool = False
    """With `replay_of`: misses went upstream (`--on-miss record`)."""
    rules: tuple[str, ...] = ()
    """The text of each rules file in force, strongest first."""
    prices: str | None = None
    """The user's own prices, as `Prices.dumps` wrote them."""
    builds: bool = False
    """The run builds a memory for other runs to use, and is no cell's execution."""
    uses: tuple[str, ...] = ()
    """The runs that built this run's memory."""
    labels: dict[str, str] = {}
    version: str = ""
    """The release of memtoll that wrote this."""
    without_memory: bool = False
    """The proxy took memory out of task calls."""

    @property
    def cell(self) -> CellKey:
        return CellKey.of(self.arm, self.factors)

    @property
    def root(self) -> str:
        """The first run of its lineage."""
        return self.replay_of or self.run

    @property
    def is_replay(self) -> bool:
        """It only answers from recordings, and never goes upstream."""
        return self.replay_of is not None and not self.resumes


class RunEnd(_TapeRecord, frozen=True, kw_only=True, tag="run-end"):
    """What a wrapped command left to say."""

    run: str
    exit_status: int | None = None
    uncaptured: dict[str, int] = {}
    """Model calls that went round the proxy, counted by host and path."""


class Retag(_TapeRecord, frozen=True, kw_only=True, tag="retag"):
    """Rules given after the fact. The newest takes precedence over those the run was recorded with."""

    run: str
    rules: tuple[str, ...]


class Observed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the hook saw in the runner as it made a call."""

    libraries: dict[str, str | None] = {}
    """The known memory libraries that it had imported, and their versions."""
    thread: str | None = None
    user: str | None = None
    """The ids that a library on the stack was handed."""
    worker: str | None = None
    """The frame at which work began that the runner handed over and did not wait for."""
    is_queued: bool = False
    """The work came to its worker through a queue."""
    recalled: tuple[str, ...] = ()
    """Texts that a library had returned, and that the request holds."""


class Removed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The memory that the proxy took out of a request."""

    texts: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """Their names."""
    libraries: tuple[str, ...] = ()
    """Those that were recognised by then, which what is left of the request may no longer show."""


class Call(_TapeRecord, frozen=True, kw_only=True, tag="call"):
    """One request and its response. `at` is when the request arrived."""

    run: str
    arm: str | None = None
    factors: dict[str, str] = {}
    trial: int | None = None
    """`arm`, `factors` and `trial` are final: the call's own tags, else the command's flags."""
    task: str | None = None
    owner: str | None = None
    """Whose memory the call uses."""
    purpose: str | None = None
    """Only as the caller tagged it."""
    site: tuple[str, ...] = ()
    """The caller's stack as `module:qualified.name`, innermost first."""
    observed: Observed | None = None

    method: str = "POST"
    path: str
    """As the client sent it, with its query, less the tag prefix and any key."""
    host: str | None = None
    """The captured host that the client meant, if it did not address the proxy."""
    upstream: str | None = None
    """The URL that the request went to, less any key. A copy keeps its source's."""
    request_headers: tuple[tuple[str, str], ...] = ()
    """Both lists of headers have lower-case names, and no keys or cookies."""
    request: bytes = b""
    """The body as the client sent it, still in its content encoding; with `removed`, what was left of it."""
    removed: Removed | None = None
    changes: dict[str, Any] = {}
    """Top-level keys that the proxy set in the body before sending it. None marks a key that it dropped."""

    status: int
    response_headers: tuple[tuple[str, str], ...] = ()
    response: bytes = b""
    """The body as the upstream sent it, still in its content encoding."""
    withheld: tuple[int, int] | None = None
    """The byte range of `response` that only the proxy asked for, and that the client did not get."""
    fault: Fault | None = None
    client_left: bool = False
    first_byte_s: float | None = None
    latency_s: float = 0.0
    held_s: float = 0.0
    """How long the spend cap made it wait. This is part of its latency."""

    origin: Origin = "upstream"
    source: str | None = None
    """For a copy, the id of the call that went upstream."""

    @property
    def cell(self) -> CellKey:
        return CellKey.of(self.arm, self.factors)

    @property
    def is_original(self) -> bool:
        """Its cell got this response for the first time, from the upstream or from a coupled cell."""
        return self.origin in ("upstream", "coupled")

    @property
    def was_refused(self) -> bool:
        """The proxy answered with an error of its own, and sent nothing upstream."""
        return self.origin in ("miss", "refused")

    @property
    def was_dropped(self) -> bool:
        """The spend cap held it, and its client gave up before the answer."""
        return self.held_s > 0 and self.client_left


class TokenColumns(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A runner's own counts for one episode. Task and memory do not overlap."""

    task_input: int | None = None
    task_output: int | None = None
    memory_input: int | None = None
    memory_output: int | None = None
    embedding: int | None = None


class Outcome(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one attempt at a task ended."""

    task: str
    trial: int | None = None
    score: float | None = None
    """1 for a pass and 0 for a failure, or a graded score. None is missing, never a failure."""
    error: str | None = None
    metrics: dict[str, float] = {}
    attributes: dict[str, str] = {}
    tokens: TokenColumns | None = None
    latency_s: float | None = None
    detail: dict[str, Any] = {}
    """What a scorer wants kept, such as the output and a verdict for each field."""
    owner: str | None = None
    """Whose memory the task used, such as a user or a conversation."""


class Scoring(_TapeRecord, frozen=True, kw_only=True, tag="scoring"):
    """Outcomes for one cell of a run: one record, so that an import is whole or absent."""

    run: str
    arm: str
    factors: dict[str, str] = {}
    outcomes: tuple[Outcome, ...]
    source: str = ""
    """Where they came from, such as a file's name. Never a directory."""
    digest: str = ""
    """A hash of the outcomes, which lets a repeated import be recognised."""
    trial_labels: dict[str, int] = {}
    """The trial that each value of the file's trial column became."""

    @property
    def cell(self) -> CellKey:
        return CellKey.of(self.arm, self.factors)


class Verdicts(_TapeRecord, frozen=True, kw_only=True, tag="verdicts"):
    """Whether stored answers are right. They stand beside the outcomes' scores, and replace none."""

    run: str
    judge: str | None
    """None: the user marked them."""
    correct: dict[str, bool]
    """By the answer's id, which is a hash of its texts."""


class Sample(_TapeRecord, frozen=True, kw_only=True, tag="sample"):
    """The tasks of one comparison that were drawn for the user to mark."""

    run: str
    baseline: CellKey
    cell: CellKey
    judge: str | None
    """Whose verdicts made the strata. None: the stored scores did."""
    seed: int
    digest: str
    """A hash of all the answers that it was drawn from."""
    judged_gain: float
    graded: bool
    sizes: tuple[int, ...]
    """The strata: how many tasks the cell scored lower than the baseline, the same and higher."""
    drawn: tuple[tuple[tuple[str, str], ...], ...]
    """For each stratum and drawn task, the ids of the baseline's answer and the cell's."""


RunRecord = RunStart | RunEnd | Retag | Call | Scoring | Verdicts | Sample
