"""A tiny agent on the openai SDK, with and without a memory, that tags its calls for memtoll.

    python examples/agent.py none
    python examples/agent.py notes

It calls $OPENAI_BASE_URL with the model $MODEL, and writes its outcomes to ARM.csv for `memtoll import`.
"""

import csv
import os
import sys

from openai import OpenAI

from memtoll.proxy import tags

MODEL = os.environ.get("MODEL", "stand-in")

DIARY = """\
The staging database listens on port 5544.
The release branch is called harbour.
Backups are kept for 35 days.
The on-call rota changes every Wednesday.
The design files belong to Imogen.
The office alarm code is 8812.
The load balancer is hosted in Dublin.
Expense claims are approved by Farid."""

TASKS = {
    "port": ("Which port does the staging database listen on?", "5544"),
    "branch": ("What is the release branch called?", "harbour"),
    "backups": ("How long are backups kept?", "35"),
    "rota": ("When does the on-call rota change?", "Wednesday"),
    "design": ("Who do the design files belong to?", "Imogen"),
    "alarm": ("What is the office alarm code?", "8812"),
    "balancer": ("Where is the load balancer hosted?", "Dublin"),
    "expenses": ("Who are expense claims approved by?", "Farid"),
}


def main(arm: str) -> None:
    client = tags.attach(OpenAI(api_key=os.environ.get("OPENAI_API_KEY") or "no-key"))

    def ask(system: str, user: str) -> str:
        reply = client.chat.completions.create(
            model=MODEL, messages=[{"role": "system", "content": system}, {"role": "user", "content": user}]
        )
        return reply.choices[0].message.content or ""

    with tags.tagged(arm=arm):
        notes = ""
        if arm == "notes":
            with tags.tagged(purpose="compression"):
                notes = ask("Summarise the records, keeping every fact.", f"<records>\n{DIARY}\n</records>")

        passed = {}
        for task, (question, expected) in TASKS.items():
            with tags.tagged(task=task, purpose="task"):
                answer = ask(f"Answer briefly.\n{notes}", question)
            passed[task] = expected.casefold() in answer.casefold()

    with open(f"{arm}.csv", "w", newline="") as file:
        csv.writer(file).writerows([("task", "success"), *passed.items()])
    print(f"{arm}: {sum(passed.values())} of {len(passed)} right; outcomes are in {arm}.csv")


if __name__ == "__main__":
    if sys.argv[1:] not in (["none"], ["notes"]):
        sys.exit("Usage: python agent.py none|notes")
    main(sys.argv[1])
