"""An agent of the OpenAI Agents SDK. Needs the `openai-agents` extra and OPENAI_API_KEY."""

import asyncio
import uuid

from agents import Agent, RunConfig, Runner, function_tool
from logbook import TASK, WINDOW, read_page

from floodmark import AsyncClient
from floodmark.integrations.openai_agents import FloodmarkModel


async def main():
    async with AsyncClient() as floodmark:
        model = FloodmarkModel("gpt-4o-mini", floodmark, task_id=f"logbook-{uuid.uuid4()}", window=WINDOW)
        agent = Agent("Reader", model=model, tools=[function_tool(read_page)])
        result = await Runner.run(agent, TASK, max_turns=40, run_config=RunConfig(tracing_disabled=True))
        print(result.final_output)


asyncio.run(main())
