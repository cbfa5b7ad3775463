"""A count, kept in a memory's folder, of the builder's replies that the memory could not read."""

from pathlib import Path

import msgspec

from memtoll.harness.study.plan.kind import Build
from memtoll.proxy.common.errors import Notice
from memtoll.proxy.store.detail import BuilderReplies

_FILE = "replies.json"


def replies_in(folder: Path) -> BuilderReplies:
    try:
        return msgspec.json.decode((folder / _FILE).read_bytes(), type=BuilderReplies)
    except (FileNotFoundError, msgspec.DecodeError):  # the user's class may have its own file of that name
        return BuilderReplies(total=0, unread=0)


def count_reply(folder: Path, *, was_read: bool) -> None:
    before = replies_in(folder)
    after = BuilderReplies(total=before["total"] + 1, unread=before["unread"] + (not was_read))
    (folder / _FILE).write_bytes(msgspec.json.encode(after))


def unread_warning(build: Build, replies: BuilderReplies) -> Notice:
    """An arm's owners get the same words, so that they are said once."""
    share = "some" if build.owner else f"{replies['unread']:,} of {replies['total']:,}"
    return Notice(
        f"Warning: {build.arm}: {share} of the builder's replies could not be read, so the memory learnt "
        "nothing from them. Name another `builder`, raise its token limit, or reword the arm's prompt."
    )
