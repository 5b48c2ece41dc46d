"""A Pydantic AI agent. Needs the `pydantic-ai` extra and OPENAI_API_KEY."""

import asyncio

from logbook import TASK, WINDOW, read_page
from pydantic_ai import Agent

from floodmark import AsyncClient
from floodmark.integrations.pydantic_ai import FloodmarkCapability


async def main():
    async with AsyncClient() as floodmark:
        capability = FloodmarkCapability(floodmark, window=WINDOW)
        agent = Agent("openai:gpt-4o-mini", tools=[read_page], capabilities=[capability])
        print((await agent.run(TASK)).output)


asyncio.run(main())
