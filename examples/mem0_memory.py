"""The mem0 library as a memory in an own-work study.

Install `mem0ai` beside memtoll, copy this file next to study.toml, name an `embedding_model` there, and add:

    [arms]
    mem0 = { memory = "mem0_memory:Mem0", options = { top_k = 5, dimensions = 1536 } }
"""

import os
from collections.abc import Sequence

from memtoll.harness.ownwork import Context, Query, Record

os.environ["MEM0_TELEMETRY"] = "False"  # mem0 reads this once, on import
os.environ.pop("OPENROUTER_API_KEY", None)  # with it, mem0 ignores its base URL and goes round the proxy

from mem0 import Memory

OWNER = "study"
EVERYTHING = 1_000_000


class Mem0:
    def __init__(self, context: Context, top_k: int = 5, dimensions: int = 1536) -> None:
        """`dimensions` is the length of the embedding model's vectors."""
        self.top_k = top_k
        # The base URL tags each call: `extraction` while building, `retrieval` and the task while recalling.
        gateway = {"openai_base_url": context.base_url(), "api_key": context.api_key}
        vectors = {
            "path": str(context.folder / "vectors"),
            "on_disk": True,
            "embedding_model_dims": dimensions,
        }
        self.mem0 = Memory.from_config(
            {
                "llm": {"provider": "openai", "config": {"model": context.model, **gateway}},
                "embedder": {"provider": "openai", "config": {"model": context.embedding_model, **gateway}},
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": str(context.folder / "history.db"),
            }
        )

    def build(self, history: Sequence[Record]) -> list[str]:
        for record in history:
            self.mem0.add(str(record), user_id=OWNER)
        stored = self.mem0.get_all(filters={"user_id": OWNER}, top_k=EVERYTHING)["results"]
        return [item["memory"] for item in sorted(stored, key=lambda item: item["created_at"])]

    def recall(self, query: Query) -> list[str]:
        found = self.mem0.search(query.text, filters={"user_id": OWNER}, top_k=self.top_k)["results"]
        return [item["memory"] for item in found]

    def close(self) -> None:
        self.mem0.vector_store.client.close()
        self.mem0.close()
