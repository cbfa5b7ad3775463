"""A lineage's recordings, served in order.

Invariants:
- A recording answers only a call with its task, its request and its own tags, and answers once.
- A strict replay serves what the lineage's newest execution saw: not a failure that a resume passed over.
- Only responses are held in memory. Requests stay on the tape.
"""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote_plus

from msgspec.structs import replace

from memtoll.proxy.common.secrets import split_credentials
from memtoll.proxy.rules.libraries import known_libraries
from memtoll.proxy.server.config import ProxyConfig
from memtoll.proxy.server.replay.copies import succeeded, without_request
from memtoll.proxy.server.replay.key import Matcher, exact_key
from memtoll.proxy.server.tag_parser import CellTrial, Tags
from memtoll.proxy.store.records import Call
from memtoll.proxy.store.runs import Lineage, calls_of
from memtoll.proxy.wire.apis import classify

# The names of query parameters that release 0.1.0 took for credentials, and the exceptions.
_ONCE_CREDENTIAL = re.compile(
    r"(key|token|secret|cookie|jwt)\d*(?![a-z])|auth|passw|credential|signature|^(sig|code)$"
)
_ONCE_HARMLESS = re.compile(r"idempotency|cache|page|rate-?limit")


@dataclass(slots=True)
class Occurrences:
    """The recordings of one request, for one task, in one cell and trial."""

    recorded_as: CellTrial
    flags: tuple[CellTrial, ...] = ()
    """What the recording commands' flags said. The rest of `recorded_as` came from the call's own tags."""
    calls: list[Call] = field(default_factory=list)
    used: int = 0
    skipped: int = 0
    """How many of `calls` a resume went past. It never saw the failures among them."""


def _was_left_out(query_item: str) -> bool:
    name = unquote_plus(query_item.partition("=")[0]).lower()
    return bool(_ONCE_CREDENTIAL.search(name)) and not _ONCE_HARMLESS.search(name)


def _is_queued(call: Call) -> bool:
    return call.observed is not None and call.observed.is_queued


class Recordings:
    def __init__(self, config: ProxyConfig, lineage: Lineage, asked_for: Tags) -> None:
        """`asked_for` is what this command's flags say. It chooses among the starts of a restarted run."""
        self.store = config.store
        self.runs = lineage.recording_runs
        self.matcher = Matcher(config.rules.volatile, known_libraries())
        self.by_key: dict[tuple[str | None, bytes], list[Occurrences]] = {}
        self.damage: list[str] = []
        self._keys: dict[bytes, bytes] = {}
        self._unqueued: dict[bytes, list[Occurrences]] = {}
        self._resuming = config.goes_upstream
        flags = {CellTrial.of(start) for start in lineage.starts if start.run in self.runs}
        self._flags = {each for each in flags if asked_for.over(each) == each}
        self.flags_differ = not self._flags
        self._flags = self._flags or flags
        self._load()

    def _load(self) -> None:
        places: dict[tuple[str | None, CellTrial], tuple[Occurrences, int]] = {}  # by a copy's `source`
        for run in self.runs:
            for start, call in calls_of(self.store, run, self.damage):
                if call.is_original:
                    occurrences = self._occurrences(call, CellTrial.of(start))
                    earlier = len(occurrences.calls)
                    if earlier and occurrences.calls[-1].run != run:
                        occurrences.skipped = earlier
                    if run != self.runs[-1]:
                        places[call.source or call.id, occurrences.recorded_as] = occurrences, earlier
                    occurrences.calls.append(without_request(call))
                elif call.origin == "replay" and (place := places.get((call.source, CellTrial.of(call)))):
                    occurrences, position = place
                    occurrences.skipped = max(occurrences.skipped, position)
        order = {run: position for position, run in enumerate(self.runs)}
        for group in self.by_key.values():
            for occurrences in group:
                passed = len(occurrences.calls) if self._resuming else occurrences.skipped
                calls = [*filter(succeeded, occurrences.calls[:passed]), *occurrences.calls[passed:]]
                # A client that gave up and asked again went on with the second answer.
                occurrences.calls = sorted(calls, key=lambda call: (order[call.run], call.client_left))

    def _occurrences(self, call: Call, flags: CellTrial) -> Occurrences:
        exact = exact_key(call)
        if exact not in self._keys:
            self._keys[exact] = self.matcher.key(call)
        group = self.by_key.setdefault((call.task, self._keys[exact]), [])
        cell = CellTrial.of(call)
        found = next((occurrences for occurrences in group if occurrences.recorded_as == cell), None)
        if found is None:
            group.append(found := Occurrences(cell))
            if not _is_queued(call):
                self._unqueued.setdefault(self._keys[exact], []).append(found)
        if flags in self._flags and flags not in found.flags:
            found.flags += (flags,)
        return found

    def key(self, call: Call) -> bytes:
        return self._keys.get(exact_key(call)) or self.matcher.key(call)

    def _recorded_keys(self, call: Call, query: str) -> list[bytes]:
        """The keys that the request may be recorded under: release 0.1.0 left out other parameters."""
        key = self.key(call)
        kept = "&".join(item for item in query.split("&") if not _was_left_out(item))
        old_path = call.path.partition("?")[0] + (f"?{kept}" if kept else "")
        if not query or old_path == call.path:
            return [key]
        old_key = self.key(replace(call, path=old_path))
        if split_credentials(old_path)[1]:  # it tells apart requests that today's key does not
            return [old_key, key]
        return [key if (call.task, key) in self.by_key else old_key]

    def matching(self, call: Call, tags: Tags, query: str = "") -> list[Occurrences]:
        """`query` is as the client sent it, with any credentials."""
        keys = self._recorded_keys(call, query)
        group = [each for key in keys for each in self.by_key.get((call.task, key), [])]
        if _is_queued(
            call
        ):  # release 0.1.0 recorded some such calls under their worker's first task, or none
            group += [each for key in keys for each in self._unqueued.get(key, [])]
        return [each for each in group if any(tags.over(flags) == each.recorded_as for flags in each.flags)]

    def take(self, call: Call, tags: Tags, query: str = "") -> Call | None:
        """The next recording of this request, if one is left."""
        matching = self.matching(call, tags, query)
        for occurrences in matching:
            if occurrences.used < len(occurrences.calls):
                occurrences.used += 1
                return occurrences.calls[occurrences.used - 1]
        # Each worker may list the models or probe the host, so how often depends on the number of workers.
        if matching and call.method in ("GET", "HEAD") and not self._resuming:
            return matching[-1].calls[-1]
        return None

    def unused(self) -> int:
        """How many answered model calls have not been asked for."""
        return sum(
            not call.client_left and classify(call.method, call.path) != "other"
            for group in self.by_key.values()
            for occurrences in group
            if occurrences.flags
            for call in occurrences.calls[occurrences.used :]
        )
