"""The soak test's runner. Like real ones, it writes any error down as a failed task, and prints it.

It appends the id of each answer that it receives to the file $SOAK_RECEIVED.
"""

import csv
import json
import os
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

arm, tasks, out = sys.argv[1:]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
received = os.open(os.environ["SOAK_RECEIVED"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def ask(task, step, stream):
    messages = [{"role": "user", "content": f"{arm} {task} {step} " + "word " * 100}]
    body = {"model": "m", "max_tokens": 10, "stream": stream, "messages": messages}
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "X-Memtoll-Task": task}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        text = response.read().decode()
    if '"error"' in text or (stream and "[DONE]" not in text):
        raise ValueError(text)
    answer = json.loads(text.splitlines()[0].removeprefix("data: "))
    os.write(received, f"{answer['id']}\n".encode())
    return answer["choices"][0]["delta" if stream else "message"]["content"]


def attempt(task):
    try:
        ask(task, "plan", stream=True)
        return task, int(ask(task, "solve", stream=False).startswith("right")), ""
    except Exception as error:
        said = error.read().decode() if isinstance(error, urllib.error.HTTPError) else repr(error)
        print(said, file=sys.stderr)
        return task, 0, said


with ThreadPoolExecutor(2) as pool:
    rows = list(pool.map(attempt, tasks.split(",")))
with open(os.path.join(out, "results.csv"), "w", newline="") as file:
    csv.writer(file).writerows([("task", "success", "error"), *rows])
