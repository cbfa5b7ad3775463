"""The lock's JSON file, which is safe to publish. A released field keeps its name and meaning."""

from pathlib import Path

import msgspec
from msgspec import Struct

from memtoll.harness.study.plan.fingerprints import digest
from memtoll.harness.study.plan.snapshot import Snapshot
from memtoll.proxy.common.errors import InputError

FORMAT = 1


class Revision(Struct, frozen=True, kw_only=True):
    at: str
    """In UTC, by the author's own clock."""
    reason: str | None = None
    changes: tuple[str, ...] = ()
    episodes_before: int = 0
    """The test episodes that the store held for this study."""
    snapshot: Snapshot

    @property
    def id(self) -> str:
        return digest([self.at, self.snapshot.file, self.snapshot.design, self.snapshot.settings])[:16]


class Versioned(Struct, frozen=True):
    """Any JSON file with a format version, which is read first."""

    format: int


class Lock(Versioned, frozen=True):
    revisions: tuple[Revision, ...]
    """The first is the registered plan. The rest are deviations, and the last is in force."""

    def __post_init__(self) -> None:
        if not self.revisions:
            raise ValueError("it has no revision")


def lock_path(plan_file: Path) -> Path:
    return plan_file.with_name(f"{plan_file.stem}.lock")


def read_lock(path: Path) -> Lock | None:
    if not path.exists():
        return None
    data = path.read_bytes()
    try:
        if msgspec.json.decode(data, type=Versioned).format > FORMAT:
            raise InputError(f"{path} was written by a newer release of memtoll. Please upgrade.")
        return msgspec.json.decode(data, type=Lock)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a sound lock ({error}). Restore it from your own copy.") from error
