"""mem0 under our own heading. Modes: `pool` (adds in a worker), `later` (a week on), `off`, or a URL."""

import datetime
import tempfile
from concurrent.futures import ThreadPoolExecutor

import mem0
from openai import OpenAI
from shop import INSTRUCTIONS, MODE, MODEL, serve


class NextWeek(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return super().now(tz) + datetime.timedelta(days=7)


if MODE == "later":
    mem0.configs.prompts.datetime = NextWeek
if MODE.startswith("http"):
    memory = mem0.MemoryClient(api_key="none", host=MODE)
else:
    folder = tempfile.mkdtemp(dir=".")
    store = {"provider": "qdrant", "config": {"path": folder}}
    memory = mem0.Memory.from_config({"vector_store": store, "history_db_path": f"{folder}/history.db"})
client, pool = OpenAI(), ThreadPoolExecutor(1)


def converse(thread, user, turns):
    history = []
    for turn in turns:
        results = [] if MODE == "off" else memory.search(turn, filters={"user_id": user})["results"]
        found = sorted(each["memory"] for each in results)
        notes = "".join(f"\n{number}. {text}" for number, text in enumerate(found, 1))
        system = f"## On file{notes}\n{INSTRUCTIONS}" if found else INSTRUCTIONS
        history.append({"role": "user", "content": turn})
        messages = [{"role": "system", "content": system}, *history]
        answer = client.chat.completions.create(model=MODEL, messages=messages).choices[0].message.content
        history.append({"role": "assistant", "content": answer})
    if MODE == "pool":
        pool.submit(memory.add, history, user_id=user).result()
    elif MODE != "off":
        memory.add(history, user_id=user)
    return answer


serve(converse)
if not MODE.startswith("http"):
    memory.vector_store.client.close()
