"""LlamaIndex's memory, with a block of facts that each conversation is flushed into."""

import asyncio
import functools

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import FactExtractionMemoryBlock, Memory
from llama_index.llms.openai import OpenAI
from shop import INSTRUCTIONS, MODEL, serve

model = OpenAI(model=MODEL)


@functools.cache
def memory_of(user):
    blocks = [FactExtractionMemoryBlock(name="facts", llm=model)]
    limits = {"token_limit": 2000, "token_flush_size": 5, "chat_history_token_ratio": 0.002}
    return Memory.from_defaults(session_id=user, memory_blocks=blocks, **limits)


async def converse(thread, user, turns):
    memory = memory_of(user)
    for turn in turns:
        said = ChatMessage(role="user", content=turn)
        kept = [message for message in await memory.aget() if message.role == "system"]
        reply = await model.achat([ChatMessage(role="system", content=INSTRUCTIONS), *kept, said])
        await memory.aput_messages([said, reply.message])
    return reply.message.content


with asyncio.Runner() as loop:
    serve(lambda *conversation: loop.run(converse(*conversation)))
