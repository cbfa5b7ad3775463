"""Small own-work studies on disk, run in process."""

import json

from memtoll.harness.study.plan.history import read_study_history
from memtoll.harness.study.plan.load import load_study
from memtoll.harness.study.run.coordinator import run_study

NOTES = {
    "2025-01-10 gate.txt": "The gate code is 4471.",
    "2025-02-10 wifi.txt": "The wifi password is tulip.",
}
TASKS = [
    {"id": "gate", "prompt": "What is the gate code?", "expected": "4471", "evidence": "2025-01-10 gate"},
    {"id": "wifi", "prompt": "What is the wifi password?", "expected": "tulip"},
]


def write_study(folder, settings="", *, upstream="stand-in", arms='full = { memory = "full" }', tasks=TASKS):
    """A baseline and `arms` over two notes. Returns the study's file."""
    (folder / "notes").mkdir(parents=True, exist_ok=True)
    for name, text in NOTES.items():
        (folder / "notes" / name).write_text(text)
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    file = folder / "study.toml"
    file.write_text(
        f'name = "small"\nkind = "own-work"\nbaseline = "none"\nmodel = "m"\nupstream = "{upstream}"\n'
        f'price = [1, 1]\nhistory = "notes"\ntest = "tasks.jsonl"\n{settings}\n'
        f'[arms]\nnone = {{ memory = "none" }}\n{arms}\n'
    )
    return file


def run(file, store, **options):
    """The run's summary, and the newest outcomes by cell and task."""
    study = load_study(file)
    summary = run_study(study, store, **options)
    history = read_study_history(store, study.plan.name)
    return summary, {
        cell.label: {task: it.outcome for (task, _), it in history.scored(cell.identities["test"]).items()}
        for cell in study.snapshot.cells
    }


def scores(outcomes):
    return {task: outcome.score for task, outcome in outcomes.items()}
