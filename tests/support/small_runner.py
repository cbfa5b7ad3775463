"""A small benchmark runner that knows nothing of memtoll, and has the habits of real ones.

Its agent uses the openai SDK. Its memory uses the Ark SDK, which ignores OPENAI_BASE_URL, and puts the date
in a prompt. It works in threads, swallows errors, and writes a CSV file.
"""

import argparse
import csv
from concurrent.futures import ThreadPoolExecutor

from openai import OpenAI
from volcenginesdkarkruntime import Ark

RULES = """
[[route]]
host = "ark.cn-beijing.volces.com"
path = "/api/v3/batch/chat/completions"
to_path = "/chat/completions"
drop_nulls = true
forward_key = true

[[task]]
site = "attempt"
local = "entry.id"

[[purpose]]
name = "reflection"
site = "Notebook.reflect"

[[purpose]]
name = "curation"
site = "curate"

[[purpose]]
name = "task"
site = "attempt"

[[volatile]]
regex = 'Today is \\S+'
"""


class Notebook:
    def __init__(self, date):
        self.client = Ark(api_key="ark-key")
        self.date = date

    def ask(self, prompt):
        messages = [{"role": "user", "content": prompt}]
        return (
            self.client.batch.chat.completions.create(model="m", messages=messages).choices[0].message.content
        )

    def reflect(self, answer):
        return self.ask(f"Today is {self.date} Reflect on: {answer}")

    def curate(self, lesson):
        return self.ask(f"Keep what is useful in: {lesson}")


def attempt(entry, agent, notebook, options):
    try:
        messages = [{"role": "user", "content": f"{options.question} {entry['number']}"}]
        answer = agent.chat.completions.create(model="m", messages=messages).choices[0].message.content
        notebook.curate(notebook.reflect(answer))
    except Exception as error:
        print(f"{entry['id']} failed: {error}")
        return entry["id"], 0
    return entry["id"], int(entry["number"] < options.pass_below)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--date", default="2030-01-01")
    parser.add_argument("--question", default="Solve")
    parser.add_argument("--pass-below", type=int, default=3)
    options = parser.parse_args()
    agent, notebook = OpenAI(api_key="agent-key"), Notebook(options.date)
    entries = [{"id": f"t{number}", "number": number} for number in range(4)]
    with ThreadPoolExecutor(options.workers) as pool:
        rows = list(pool.map(lambda entry: attempt(entry, agent, notebook, options), entries))
    with open("results.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "success"), *rows])


if __name__ == "__main__":
    main()
