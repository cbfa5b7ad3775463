"""Studies for tests: a file written from keyword arguments, and `memtoll study` run in this process."""

import json
import shutil
import sys
import uuid
from pathlib import Path

import tomli_w
from click.testing import CliRunner

from memtoll.analyzer.db.connect import connect
from memtoll.harness.cli import main
from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.plan.lock import lock_in_force
from memtoll.harness.study.run.coordinator import run_study
from memtoll.harness.study.run.schedule import Shard
from memtoll.harness.study.verdict.analysis import analyse
from memtoll.proxy.rules import load
from memtoll.proxy.store import Store
from tests.support.upstream import chat_reply

COMMAND = [
    *(sys.executable, "-S", "runner.py"),
    *("--arm", "{arm}", "--model", "{model}", "--tasks", "{tasks}", "--out", "{out}"),
]
CALL_USD = 0.00011
"""100 tokens in and 10 out, at a dollar a million."""


def prompt_of(request):
    return request.json["messages"][0]["content"]


def answer(request):
    """Right with a note, and for the task t0."""
    reply = chat_reply("right" if "note" in prompt_of(request) or "t0" in prompt_of(request) else "wrong")
    reply.body["id"] = uuid.uuid4().hex
    return reply


class Folder:
    """A study of `study_runner`: two arms on `tasks` tasks, where `notes` rescues all but t0."""

    def __init__(self, path, upstream=None, tasks=3, runner=None, **settings):
        path.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("study_runner.py"), path / "runner.py")
        self.path, self.file, self.store = path, path / "study.toml", Store(path / "store")
        self.settings = {
            "name": "trial",
            "baseline": "none",
            "model": "m",
            "upstream": upstream.base_url if upstream else "http://127.0.0.1:1/v1",
            "price": [1, 1],
            "tasks": [f"t{number}" for number in range(tasks)] if isinstance(tasks, int) else tasks,
            "runner": {"command": COMMAND, "results": "{out}/results.csv", "hook": False, **(runner or {})},
            "arms": {"none": {}, "notes": {}},
            "claims": [{"kind": "gain", "arm": "notes"}],
        }
        self.change(**settings)

    def change(self, **settings):
        """None removes a key."""
        self.settings = {key: value for key, value in (self.settings | settings).items() if value is not None}
        self.file.write_text(tomli_w.dumps(self.settings))

    def change_runner(self, **settings):
        self.change(runner=self.settings["runner"] | settings)

    def cli(self, command, *arguments, status=0, store=None):
        return study_cli(command, self.file, "--store", (store or self.store).root, *arguments, status=status)

    def run(self, shard="1/1", split="test", store=None):
        """Without the cost of a report."""
        return run_study(load_study(self.file), store or self.store, split, shard=Shard.parse(shard))

    def scores(self):
        """The score of each (cell, task, trial) that counts under the plan as it stands."""
        history = read_study_history(self.store, self.settings["name"])
        return {
            (cell.label, *episode): found.outcome.score
            for cell in load_study(self.file).snapshot.cells
            for episode, found in history.scored(cell.identities["test"]).items()
        }

    def figures(self, split="test"):
        """What `report.json` would hold, without the cost of drawing charts."""
        study = load_study(self.file)
        with connect(self.store, prices=study.prices) as db:
            return analyse(db, study.snapshot, lock_in_force(study), split).as_json()

    def output(self, name="verdict.json"):
        return json.loads((self.path / "study-output" / name).read_text())


def append(file, line):
    file.write_text(f"{file.read_text()}\n{line}\n")


def change_presets(monkeypatch):
    """As in a later release, each preset gains a comment, a purpose and a route."""
    released = load.preset_text
    added = '\n# new\n[[purpose]]\nname = "retrieval"\n[[route]]\nhost = "memory.invalid"\n'
    monkeypatch.setattr(load, "preset_text", lambda name: released(name) + added)


def study_cli(*arguments, status=0):
    result = CliRunner().invoke(main, ["study", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
