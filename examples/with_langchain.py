"""A LangChain agent, which runs on LangGraph. Needs the `langchain` extra, langchain-openai and OPENAI_API_KEY."""

from langchain.agents import create_agent
from logbook import TASK, WINDOW, read_page

from floodmark import Client
from floodmark.integrations.langchain import FloodmarkMiddleware

with Client() as floodmark:
    middleware = FloodmarkMiddleware(floodmark, window=WINDOW)
    agent = create_agent("openai:gpt-4o-mini", [read_page], middleware=[middleware])
    print(agent.invoke({"messages": [TASK]})["messages"][-1].text)
