"""What `study init --template own-work` writes: the invoicing study, or one over the user's own files."""

import json
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any

import jinja2

from memtoll.harness.ownwork import prompts
from memtoll.harness.ownwork.demo.world import LANGUAGES, SMALLEST, generate
from memtoll.harness.ownwork.inputs.material import read_material
from memtoll.harness.ownwork.settings import STAND_IN
from memtoll.harness.standin.server import EMBEDDING_MODEL, MODEL
from memtoll.harness.study.kinds.templates import toml_value
from memtoll.harness.study.plan.kind import TemplateOptions
from memtoll.proxy.accounting.user_prices import Prices
from memtoll.proxy.common.errors import InputError

LARGEST = 100_000
# Twenty records and a task's own prompt lie between the two, in each language and by either count of tokens.
BUDGETS = (600, 4000)
ARMS: dict[str, dict[str, Any]] = {
    "none": {"memory": "none"},
    "full": {"memory": "full"},
    "summary": {"memory": "summary"},
    "bm25": {"memory": "bm25", "top_k": 3},
    "bm25-recent": {"memory": "bm25", "top_k": 3, "recency": 0.5},
    "embedding": {"memory": "embedding", "top_k": 3},
    "cautious": {"memory": "experience", "preset": "cautious"},
    "table": {"memory": "experience", "preset": "table"},
    "playbook": {"memory": "playbook"},
}


def _json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def common_values(options: TemplateOptions) -> dict[str, Any]:
    """What every own-work template needs, and `model.toml.j2` reads."""
    if options.upstream and not options.model:
        raise InputError("An upstream needs the name of the model to call there.", settings=("model",))
    stand_in = options.model is None
    return {
        "name": options.name,
        "seed": 1 if options.seed is None else options.seed,
        "model": options.model or MODEL,
        "upstream": STAND_IN if stand_in else options.upstream,
        "stand_in": stand_in,
        "embedding_model": EMBEDDING_MODEL if stand_in else None,
        # A cap stops a study whose model has no price, so it is set only where it can work.
        "priced": stand_in or Prices().find(options.model, upstream=options.upstream) is not None,
        "max_spend": 5.0,
        "stream": False,
        "parameters": None,
    }


def packaged_text(name: str) -> str:
    """A file of ours, by its path below `ownwork`."""
    return (resources.files("memtoll.harness.ownwork") / name).read_text(encoding="utf-8")


def render(name: str, values: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(packaged_text),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"toml": toml_value, "inline": _inline_table}
    return environment.get_template(name).render(values)


def _inline_table(table: Mapping[str, Any]) -> str:
    return "{ " + ", ".join(f"{key} = {toml_value(value)}" for key, value in table.items()) + " }"


def study_files(options: TemplateOptions, **settings: Any) -> dict[str, str]:
    """Each file's text by its name. `settings` replace values in `study.toml.j2`."""
    values = common_values(options)
    files, material = (
        _own_material(options) if options.history or options.tasks or options.dev else _invoicing(options)
    )
    arms = {name: arm for name, arm in ARMS.items() if values["stand_in"] or arm["memory"] != "embedding"}
    values |= {"arms": arms, "prompts": list(prompts.SLOTS), **material}
    return {
        "study.toml": render("demo/study.toml.j2", values | settings),
        **files,
        **{f"prompts/{name}.txt": prompts.default_text(name) for name in prompts.SLOTS},
    }


def _invoicing(options: TemplateOptions) -> tuple[dict[str, str], dict[str, Any]]:
    language, size = options.language or LANGUAGES[0], SMALLEST if options.size is None else options.size
    if language not in LANGUAGES:
        raise InputError(
            f"The invoicing study has no language {language!r}. Give one of {', '.join(LANGUAGES)}."
        )
    if not SMALLEST <= size <= LARGEST:
        raise InputError(f"The history can have {SMALLEST} to {LARGEST:,} records.", settings=("size",))
    world = generate(language, size, 1 if options.seed is None else options.seed)
    rows = {"history": world.history, "dev": world.dev, "test": world.test}
    values = {
        "invoicing": True,
        "instructions": world.instructions,
        "grouped": True,
        "budgets": BUDGETS,
        **{name: f"{name}.jsonl" for name in rows},
    }
    return {f"{name}.jsonl": _json_lines(lines) for name, lines in rows.items()}, values


def _own_material(options: TemplateOptions) -> tuple[dict[str, str], dict[str, Any]]:
    if not (options.history and options.tasks):
        raise InputError(
            "A study of your own work needs both a history and tasks. Give the two, or neither.",
            settings=("history", "tasks"),
        )
    if options.language or options.size:
        raise InputError(
            "Only the invoicing study has a language and a size. Leave them out with your own files.",
            settings=("language", "size"),
        )
    folder = options.folder.resolve()  # it may not exist yet
    history, test = (folder / options.history).resolve(), (folder / options.tasks).resolve()
    dev = (folder / options.dev).resolve() if options.dev else None
    tasks = read_material(history, test, dev).splits["test"].values()
    return {}, {
        "invoicing": False,
        "instructions": "Answer the request, using what you remember of earlier work. Be brief.",
        "grouped": any("group" in task.attributes for task in tasks),
        "budgets": None,
        "history": options.history,
        "test": options.tasks,
        "dev": options.dev,
    }
