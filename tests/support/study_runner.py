"""A small runner for tests of studies. Like real ones, it writes any error down as a failed task.

Each task makes two calls. The arm `notes` puts a note in the second, and then reflects. A task passes when
the last answer is "right".
"""

import argparse
import csv
import json
import os
import urllib.request

parser = argparse.ArgumentParser()
for flag in ("--arm", "--tasks", "--out", "--budget", "--model"):
    parser.add_argument(flag)
parser.add_argument("--untagged", action="store_true")
parser.add_argument("--crash")
parser.add_argument("rest", nargs="*")
options = parser.parse_args()
if options.crash == options.arm:
    raise SystemExit("this arm is broken")
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(task, purpose, text):
    body = {"model": options.model or "m", "messages": [{"role": "user", "content": text}]}
    headers = {"Content-Type": "application/json", "X-Memtoll-Purpose": purpose}
    if not options.untagged:
        headers["X-Memtoll-Task"] = task
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def attempt(task):
    ask(task, "task", f"plan {task}")
    note = f" with a note for {options.budget}" if options.arm == "notes" else ""
    answer = ask(task, "task", f"solve {task}{note}{''.join(options.rest)}")
    if note:
        ask(task, "reflection", f"reflect on {task}{note}")
    return answer == "right"


with open(os.path.join(options.out, "results.csv"), "w", newline="") as file:
    rows = csv.writer(file)
    rows.writerow(["id", "success"])
    for task in options.tasks.split(","):
        try:
            rows.writerow([task, int(attempt(task))])
        except (OSError, KeyError):
            rows.writerow([task, 0])
