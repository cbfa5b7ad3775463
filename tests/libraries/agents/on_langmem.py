"""LangGraph and LangMem. Modes: `off`, `tools` or `worker`, whose executor the first conversation starts."""

import functools
import warnings

import langmem
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import create_react_agent
from langgraph.store.memory import InMemoryStore
from shop import INSTRUCTIONS, MODE, MODEL, serve

warnings.simplefilter("ignore")
NAMESPACE = ("customers", "{user_id}")
model = ChatOpenAI(model=MODEL)
store = InMemoryStore(index={"dims": 1536, "embed": OpenAIEmbeddings(check_embedding_ctx_length=False)})


def stock(part: str) -> str:
    """Say how many of a part the shop has."""
    return "3"


def prompt(state, config):
    system = INSTRUCTIONS
    if MODE == "worker":
        found = store.search(("customers", config["configurable"]["user_id"]), query="facts")
        system += "".join(sorted(f"\n* {item.value['content']['content']}" for item in found))
    return [("system", system), *state["messages"]]


@functools.cache
def worker():
    manager = langmem.create_memory_store_manager(model, namespace=NAMESPACE, store=store)
    return langmem.ReflectionExecutor(manager, store=store)


tools = [stock]
if MODE == "tools":
    tools += [
        langmem.create_manage_memory_tool(NAMESPACE),
        langmem.create_search_memory_tool(NAMESPACE, name="look_back"),
    ]
agent = create_react_agent(model, tools, prompt=prompt, store=store, checkpointer=InMemorySaver())


def converse(thread, user, turns):
    config = {"configurable": {"thread_id": thread, "user_id": user}}
    for turn in turns:
        messages = agent.invoke({"messages": [("user", turn)]}, config)["messages"]
    if MODE == "worker":
        worker().submit({"messages": messages}, config).result()
    return messages[-1].content


serve(converse)
if MODE == "worker":
    worker().shutdown()
