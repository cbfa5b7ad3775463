"""Fuzz with atheris, installed apart: `python -m tests.fuzz.run wire|tape FOLDER [SECONDS]`.

The folder keeps the corpus from one run to the next, and gets any input that fails.
"""

import json
import random
import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["memtoll"]):
    from memtoll.proxy import wire
    from tests.fuzz.targets import TARGETS

_ODD = [None, True, -1, 0, 1, 7, 10**30, 1.5, float("nan"), "", "12", "\ud83d", [], {}, [[1]], {"a": {}}]
_SOURCE = "".join(path.read_text() for path in sorted(Path(wire.__file__).parent.rglob("*.py")))
_WORDS = sorted(set(re.findall(r'"([\w.]+)"', _SOURCE)))


def _changed(value, chance):
    """The same JSON with one value replaced or added, which mutating bytes would seldom achieve."""
    if isinstance(value, dict | list) and value and chance.random() < 0.75:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = _changed(value[key], chance)
        return value
    fresh = json.loads(json.dumps(chance.choice(chance.choice([_ODD, _ODD, _WORDS]))))
    if isinstance(value, dict) and chance.random() < 0.8:
        return value | {chance.choice(_WORDS): fresh if chance.random() < 0.7 else value}
    return chance.choice([fresh, fresh, [value], {chance.choice(_WORDS): value}])


def _mutate(data, max_size, seed):
    chance = random.Random(seed)
    documents = list(re.finditer(rb"\{.*\}", data[2:]))
    if documents and chance.random() < 0.7:
        found = chance.choice(documents)
        try:
            changed = json.dumps(_changed(json.loads(found[0]), chance)).encode()
            return (data[: 2 + found.start()] + changed + data[2 + found.end() :])[:max_size]
        except (ValueError, RecursionError):
            pass
    return atheris.Mutate(data, max_size)


def main(name, folder, seconds="180"):
    target, seeds = TARGETS[name]
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=1500", "-max_len=8192"]
    mutator = {"custom_mutator": _mutate} if name == "wire" else {}
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *limits], target, **mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
