"""Hashing an arm's rules, and keeping the hashes of studies that release 0.1.0 locked or ran.

Release 0.1.0 hashed the text of rules files and presets, and only the first module of the user's code. Now a
rules file counts by its parsed rules, a preset by its name, and code with the local modules that it imports.

The first time that an older study is loaded, each new hash is paired with the old one, provided that what
release 0.1.0 could see is unchanged. The pair is saved and never made again, so any later edit is seen.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from memtoll.harness.study.plan.fingerprints import digest
from memtoll.harness.study.plan.kind import ArmSetup, Notify, RunningKind
from memtoll.harness.study.plan.snapshot import Alias, Snapshot
from memtoll.proxy.common.errors import InputError, Notice
from memtoll.proxy.common.files import write_json
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.model import parse_rules
from memtoll.proxy.store.records import RunStart

# `digest([text])` of each preset in release 0.1.0. Never update these.
_RELEASED_PRESETS = {
    "bfcl": "96f782b6193fa0f0409d405fd1eb16ba840cb59d5fe2308df7ddcedbcb58e685",
    "claude-code": "e7e89c5e6394443de2e672f44cd6c71b7c8e9c2882d3b77f7347ec397e49eaed",
    "evomembench": "aa3c78c975d6359c507c8dded8a180dacad4181791b3a217e18c51f4c596bf64",
    "own-work": "b001e386ffe66c1e7c0eca040e8c36f648a7b10b96ba59bccdae83d9dbc99978",
}


def _parsed(texts: Sequence[str]) -> Rules:
    return replace(parse_rules(texts), texts=())


def rules_digest(setup: ArmSetup) -> str:
    """No rules, or one released preset alone, hash as they did in release 0.1.0 and so need no alias."""
    if not setup.rules.texts:
        return digest([])
    if not setup.own_rules and len(setup.presets) == 1 and setup.presets[0] in _RELEASED_PRESETS:
        return _RELEASED_PRESETS[setup.presets[0]]
    return digest([_parsed(setup.own_rules), setup.presets])


def _released_digests(setup: ArmSetup, runs: Sequence[RunStart]) -> Iterator[str]:
    """The hashes that release 0.1.0 may have given these rules. The old presets' text comes from its runs."""
    count, wanted = len(setup.own_rules), [_RELEASED_PRESETS.get(name) for name in setup.presets]
    for texts in dict.fromkeys([*(run.rules for run in reversed(runs)), setup.rules.texts]):
        if len(texts) >= count and [digest([text]) for text in texts[count:]] == wanted:
            if _parsed(texts[:count]) == _parsed(setup.own_rules):
                yield digest(texts)
            yield digest([*setup.own_rules, *texts[count:]])


def _key(what: str, name: str) -> str:
    return digest([what, name])[:16]  # a name may hold a local path, and a lock is public


class Aliases:
    """A study's aliases: those in its lock and in `file`, and any that `pair` adds."""

    def __init__(self, file: Path, locked: Snapshot | None) -> None:
        self._file, self._locked = file, locked
        try:
            saved = msgspec.json.decode(file.read_bytes(), type=dict[str, Alias]) if file.exists() else {}
        except msgspec.DecodeError as error:
            raise InputError(f"{file} is damaged ({error}). Restore it, or delete it.") from error
        self.pairs = saved | ((locked and locked.aliases) or {})

    def resolve(self, what: str, name: str, current: str) -> str:
        alias = self.pairs.get(_key(what, name))
        return alias.released if alias and alias.current == current else current

    def pair(self, kind: RunningKind[Any], settings: str, runs: Sequence[RunStart], notify: Notify) -> None:
        """`settings` is the digest of the plan's settings, and `runs` are those that release 0.1.0 made."""
        locked, before = self._locked, len(self.pairs)
        if not (locked.aliases is None if locked else runs):
            return
        for arm in kind.arms():
            setup, own_runs = kind.setup(arm), [run for run in runs if run.arm == arm and not run.builds]
            possible = list(_released_digests(setup, own_runs))
            if locked and arm in locked.rules:
                # With no old text to check against, the lock's hash is taken on trust.
                if locked.rules[arm] in possible or (not possible and locked.settings_digest == settings):
                    self._add("rules", arm, rules_digest(setup), locked.rules[arm])
            elif own_runs and possible:
                self._add("rules", arm, rules_digest(setup), possible[0])
        for name, code in kind.user_code().items():
            is_unchanged = locked is None or code.entry in locked.inputs.values()
            if is_unchanged and self._add("code", name, code.whole, code.entry):
                notify(
                    Notice(
                        f"An earlier release hashed {name} without the modules that it imports. They are "
                        "taken to be unchanged since then, and are hashed from now on."
                    )
                )
        if len(self.pairs) > before:
            write_json(self._file, self.pairs)

    def _add(self, what: str, name: str, current: str, released: str) -> bool:
        is_new = current != released and _key(what, name) not in self.pairs
        if is_new:
            self.pairs[_key(what, name)] = Alias(current, released)
        return is_new
