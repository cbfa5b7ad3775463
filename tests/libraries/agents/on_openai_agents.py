"""The OpenAI Agents SDK, with one session for each customer. The mode `compact` compacts long sessions."""

import asyncio
import functools

from agents import Agent, Runner, SQLiteSession
from agents.memory import OpenAIResponsesCompactionSession
from shop import INSTRUCTIONS, MODE, MODEL, serve

agent = Agent(name="shop", instructions=INSTRUCTIONS, model=MODEL)


@functools.cache
def session_of(user):
    if MODE != "compact":
        return SQLiteSession(user)
    return OpenAIResponsesCompactionSession(
        user,
        SQLiteSession(user),
        model=MODEL,
        compaction_mode="input",
        should_trigger_compaction=lambda context: True,
    )


async def converse(thread, user, turns):
    return (await Runner.run(agent, " ".join(turns), session=session_of(user))).final_output


with asyncio.Runner() as loop:
    serve(lambda *conversation: loop.run(converse(*conversation)))
