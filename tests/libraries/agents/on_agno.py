"""Agno, which updates a customer's memories beside each run."""

import tempfile

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from shop import INSTRUCTIONS, MODEL, serve

agent = Agent(
    model=OpenAIChat(id=MODEL),
    db=SqliteDb(db_file=f"{tempfile.mkdtemp(dir='.')}/agno.db"),
    instructions=INSTRUCTIONS,
    update_memory_on_run=True,
    telemetry=False,
)


def converse(thread, user, turns):
    return agent.run(" ".join(turns), user_id=user, session_id=thread).content


serve(converse)
