"""What `study init` writes for a benchmark."""

from typing import Any

from msgspec import convert

from memtoll.harness.ownwork import prompts
from memtoll.harness.ownwork.benchmarks.material import BENCHMARKS, categories_of, read_benchmark
from memtoll.harness.ownwork.demo.template import common_values, packaged_text, render
from memtoll.harness.ownwork.settings import Benchmark
from memtoll.harness.standin.model import DIMENSIONS
from memtoll.harness.study.plan.kind import TemplateOptions
from memtoll.proxy.common.errors import InputError

_REAL_EMBEDDINGS = {"embedding_model": "text-embedding-3-small", "dimensions": 1536}
# The `full` arm alone would pass the usual cap, in dollars that the stand-in does not really cost.
_STAND_IN = {"max_spend": 500.0, "dimensions": DIMENSIONS}


def benchmark_files(name: str, options: TemplateOptions) -> dict[str, str]:
    """Each file's text by its name."""
    shape, values = BENCHMARKS[name], common_values(options)
    if options.data is None:
        raise InputError(
            f"memtoll does not ship {shape.title}. Download its JSON file, and name it.", settings=("data",)
        )
    path = (options.folder.resolve() / options.data).resolve()  # the folder may not exist yet
    everything = read_benchmark(
        convert({"name": name, "data": options.data}, Benchmark), path, values["seed"]
    )
    found = categories_of(list(everything.splits["test"].values()))
    counted = [category for category in found if category not in shape.usually_left_out] or found
    own: dict[str, Any] = {
        "benchmark": name,
        "title": shape.title,
        "instructions": shape.instructions,
        "data": options.data,
        "sample": options.sample,
        "categories": [int(category) if category.isdecimal() else category for category in counted],
        "left_out": [category for category in found if category not in counted],
        "parameters": {"temperature": 0},
    }
    values |= own | (_STAND_IN if values["stand_in"] else _REAL_EMBEDDINGS)
    return {
        "study.toml": render("benchmarks/study.toml.j2", values),
        "prompts/task.txt": prompts.default_text(prompts.PLAIN_TASK),
        "prompts/judge.txt": packaged_text("benchmarks/judge.txt"),
        "mem0_memory.py": packaged_text("benchmarks/mem0_memory.py.txt"),
    }
