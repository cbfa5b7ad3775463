"""A small agent on mem0 that knows nothing of memtoll. It needs `pip install mem0ai`.

It is told ten facts, is asked about each in a new conversation, and writes scores.csv.
Its memory is in a temporary folder, so each run starts empty.
"""

import csv
import os
import tempfile

os.environ["MEM0_TELEMETRY"] = "False"  # mem0 reads this once, on import

from mem0 import Memory
from openai import OpenAI

MODEL = os.environ.get("MODEL", "gpt-4o-mini")
USER = "sam"

# For each task: what the user once said, the later question, and what a right answer holds.
TASKS = {
    "port": ("The staging database listens on port 5544.", "Which port is the staging database on?", "5544"),
    "branch": ("The release branch is called harbour.", "What is the release branch called?", "harbour"),
    "backups": ("Backups are kept for 35 days.", "How long are backups kept?", "35"),
    "rota": ("The on-call rota changes on Wednesday.", "When does the on-call rota change?", "Wednesday"),
    "design": ("The design files belong to Imogen.", "Who do the design files belong to?", "Imogen"),
    "alarm": ("The office alarm code is 8812.", "What is the office alarm code?", "8812"),
    "balancer": ("The load balancer is hosted in Dublin.", "Where is the load balancer hosted?", "Dublin"),
    "expenses": ("Expense claims are approved by Farid.", "Who are expense claims approved by?", "Farid"),
    "standup": ("The daily standup starts at 9:40.", "When does the daily standup start?", "9:40"),
    "printer": ("The colour printer is named Turner.", "What is the colour printer named?", "Turner"),
}


def open_memory(folder: str) -> Memory:
    return Memory.from_config(
        {
            "llm": {"provider": "openai", "config": {"model": MODEL}},
            "embedder": {"provider": "openai", "config": {"embedding_dims": 256}},
            "vector_store": {"provider": "qdrant", "config": {"path": folder, "embedding_model_dims": 256}},
            "history_db_path": f"{folder}/history.db",
        }
    )


def answer(client: OpenAI, memory: Memory, question: str) -> str:
    found = memory.search(question, filters={"user_id": USER}, top_k=3)["results"]
    system = "\n".join(["Answer briefly.", *(f"- {each['memory']}" for each in found)])
    reply = client.chat.completions.create(
        model=MODEL, messages=[{"role": "system", "content": system}, {"role": "user", "content": question}]
    )
    return reply.choices[0].message.content or ""


def main() -> None:
    client = OpenAI()
    with tempfile.TemporaryDirectory() as folder:
        memory = open_memory(folder)
        for fact, _, _ in TASKS.values():
            memory.add(fact, user_id=USER)
        passed = {
            task: expected.casefold() in answer(client, memory, question).casefold()
            for task, (_, question, expected) in TASKS.items()
        }
        memory.vector_store.client.close()

    with open("scores.csv", "w", newline="") as file:
        csv.writer(file).writerows([("task", "success"), *passed.items()])


if __name__ == "__main__":
    main()
