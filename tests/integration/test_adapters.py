"""Each framework's real agent loop, against the strict mock provider."""

import asyncio
import json

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from floodmark import RECALL_TOOL, Client, Paused, Rejected
from floodmark.integrations.langchain import FloodmarkMiddleware
from floodmark.integrations.openai_agents import FloodmarkModel
from floodmark.integrations.pydantic_ai import FloodmarkCapability
from tests.support.provider import Call, MockProvider, Reply
from tests.support.reader import ANSWER, PAGES, TASK, WINDOW, Reader, read_page

SYSTEM = "Be exact."
# The window is stated too large, so that each run has to recover from one overflow.
TERMS = {"window": 3 * WINDOW, "max_output_tokens": 300}
CLAUDE = "claude-sonnet-5-5"


@pytest.fixture
def client():
    with Client() as client:
        yield client


@pytest.fixture
def provider(monkeypatch):
    script = Reader(then=[Call(RECALL_TOOL, {"ref": "fm:0"})], thinking="Next page.")
    with MockProvider(window=WINDOW, script=script, bind_thinking=True) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
            monkeypatch.setenv(name, "key")
        for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
            monkeypatch.setenv(name, "false")
        agents.set_tracing_disabled(True)
        # The Agents SDK keeps one HTTP client for the process, and each test has its own event loop.
        monkeypatch.setattr("agents.models.openai_provider._http_client", None)
        yield provider


def check_run(provider, client, task_id, answer, kept):
    assert answer == ANSWER
    assert len(provider.refusals) <= 1
    assert all("context" in reason or "too long" in reason for reason in provider.refusals)
    last = json.dumps(provider.requests[-1].body)
    assert SYSTEM in last
    assert "[Floodmark read-back fm:0" in last
    assert "Page 1, hour 30" not in last
    assert "Page 1, hour 30" in str(kept), "The framework's own history stays whole."
    history = client.task(task_id).history()
    assert sum("hour 47" in json.dumps(message) for message in history) == PAGES


def langchain_model(format):
    if format == "anthropic":
        return ChatAnthropic(model=CLAUDE, max_retries=0)
    return ChatOpenAI(model="gpt-4o", use_responses_api=format == "responses", max_retries=0)


@pytest.mark.parametrize(("format", "how"), [("openai", "invoke"), ("anthropic", "ainvoke"), ("responses", "stream")])
async def test_langchain(provider, client, format, how):
    middleware = FloodmarkMiddleware(client, recall_tool=True, **TERMS)
    agent = create_agent(langchain_model(format), [read_page], system_prompt=SYSTEM, middleware=[middleware])
    arguments = ({"messages": [TASK]}, {"configurable": {"thread_id": "thread-1"}})
    if how == "stream":
        *_, (_, state) = agent.stream(*arguments, stream_mode=["messages", "values"])
    else:
        state = agent.invoke(*arguments) if how == "invoke" else await agent.ainvoke(*arguments)
    check_run(provider, client, "thread-1", state["messages"][-1].text, state["messages"])


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_langgraph_graph_with_its_own_model_node(provider, client, asynchronous):
    middleware = FloodmarkMiddleware(client, recall_tool=True, **TERMS)
    tools = [read_page, *middleware.tools]
    model = middleware.wrap(langchain_model("openai").bind_tools(tools))
    node = (lambda state: [("system", SYSTEM), *state["messages"]]) | model | (lambda reply: {"messages": [reply]})
    builder = StateGraph(MessagesState).add_node("model", node).add_node(ToolNode(tools)).set_entry_point("model")
    graph = builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model").compile()
    arguments = ({"messages": [TASK]}, {"recursion_limit": 50})
    state = await graph.ainvoke(*arguments) if asynchronous else graph.invoke(*arguments)
    [task] = client.tasks()
    check_run(provider, client, task.task_id, state["messages"][-1].text, state["messages"])


def test_langgraph_threads_and_runs_each_have_a_task(provider, client):
    provider.script, saver = None, InMemorySaver()

    def agent(checkpointer):
        return create_agent(
            langchain_model("openai"), middleware=[FloodmarkMiddleware(client)], checkpointer=checkpointer
        )

    # Two processes' worth of agents, taking turns on one thread.
    first, second, without_threads = agent(saver), agent(saver), agent(None)
    for each in (first, second, first):
        each.invoke({"messages": ["Hello"]}, {"configurable": {"thread_id": "a/b"}})
    for _ in range(2):
        without_threads.invoke({"messages": ["Hello"]})
    assert sorted(info.next_offset for info in client.tasks()) == [1, 1, 5]


@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
@pytest.mark.parametrize("streamed", [False, True])
async def test_openai_agents(provider, client, api, streamed):
    model = FloodmarkModel(api("gpt-4o", openai.AsyncOpenAI(max_retries=0)), client, task_id="t", **TERMS)
    tools = [agents.function_tool(read_page), model.recall_tool]
    agent = agents.Agent("Reader", instructions=SYSTEM, model=model, tools=tools)
    if streamed:
        result = agents.Runner.run_streamed(agent, TASK, max_turns=30)
        assert [event async for event in result.stream_events()]
    else:
        result = await agents.Runner.run(agent, TASK, max_turns=30)
    check_run(provider, client, "t", result.final_output, result.to_input_list())
    assert len(provider.refusals) == 1


async def test_openai_agents_refuses_a_history_that_the_provider_holds(provider, client):
    agent = agents.Agent("Reader", model=FloodmarkModel("gpt-4o", client, task_id="t"))
    with pytest.raises(Rejected, match="previous_response_id"):
        await agents.Runner.run(agent, TASK, previous_response_id="resp_1")


@pytest.mark.parametrize(
    ("model", "streamed"),
    [("openai-chat:gpt-4o", False), ("openai-responses:gpt-4o", True), (f"anthropic:{CLAUDE}", False)],
)
async def test_pydantic_ai(provider, client, model, streamed):
    async def watch(_, events):
        seen.extend([event async for event in events])

    seen = []
    capability = FloodmarkCapability(client, recall_tool=True, **TERMS)
    agent = pydantic_ai.Agent(model, instructions=SYSTEM, tools=[read_page], capabilities=[capability])
    result = await agent.run(TASK, conversation_id="talk-1", event_stream_handler=watch if streamed else None)
    kept = [part for message in result.all_messages() for part in message.parts]
    check_run(provider, client, "talk-1", result.output, kept)
    assert bool(seen) == streamed


async def run_langchain(client, format, **terms):
    middleware = FloodmarkMiddleware(client, "t", **terms)
    agent = create_agent(langchain_model(format), [read_page], system_prompt=SYSTEM, middleware=[middleware])
    messages = (await agent.ainvoke({"messages": [TASK]}))["messages"]
    return messages[-1].text, messages


async def run_langgraph(client, format, **terms):
    model = FloodmarkMiddleware(client, "t", **terms).wrap(langchain_model(format).bind_tools([read_page]))
    node = (lambda state: [("system", SYSTEM), *state["messages"]]) | model | (lambda reply: {"messages": [reply]})
    builder = StateGraph(MessagesState).add_node("model", node).add_node(ToolNode([read_page])).set_entry_point("model")
    graph = builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model").compile()
    messages = graph.invoke({"messages": [TASK]}, {"recursion_limit": 50})["messages"]
    return messages[-1].text, messages


async def run_openai_agents(client, how, **terms):
    api = agents.OpenAIChatCompletionsModel if "chat" in how else agents.OpenAIResponsesModel
    model = FloodmarkModel(api("gpt-4o", openai.AsyncOpenAI(max_retries=0)), client, task_id="t", **terms)
    agent = agents.Agent("Reader", instructions=SYSTEM, model=model, tools=[agents.function_tool(read_page)])
    if "streamed" in how:
        result = agents.Runner.run_streamed(agent, TASK, max_turns=30)
        events = [getattr(event, "data", None) async for event in result.stream_events()]
    else:
        result, events = await agents.Runner.run(agent, TASK, max_turns=30), []
    return result.final_output, [result.to_input_list(), events]


async def run_pydantic_ai(client, model, **terms):
    capability = FloodmarkCapability(client, "t", **terms)
    result = await pydantic_ai.Agent(model, instructions=SYSTEM, tools=[read_page], capabilities=[capability]).run(TASK)
    return result.output, [part for message in result.all_messages() for part in message.parts]


@pytest.mark.parametrize(
    ("run", "how"),
    [
        *((run_langchain, format) for format in ("openai", "anthropic", "responses")),
        (run_langgraph, "anthropic"),
        *((run_openai_agents, how) for how in ("responses", "responses streamed", "chat", "chat streamed")),
        *(
            (run_pydantic_ai, model)
            for model in ("openai-chat:gpt-4o", "openai-responses:gpt-4o", f"anthropic:{CLAUDE}")
        ),
    ],
)
async def test_read_back_is_served_unseen(provider, client, run, how):
    recall, again = Call(RECALL_TOOL, {"ref": "fm:0"}), Call("read_page", {"page": 99})
    calls = [*([Call("read_page", {"page": page})] for page in range(1, PAGES + 1)), [recall], [recall, again]]
    provider.script = [*(Reply(calls=each, thinking="Next.") for each in calls), ANSWER]
    answer, kept = await run(client, how, window=WINDOW, max_output_tokens=300)
    assert (answer, provider.refusals, len(provider.requests)) == (ANSWER, [], PAGES + 3)
    assert RECALL_TOOL not in json.dumps(provider.requests[0].body) + repr(kept)
    assert RECALL_TOOL in json.dumps(provider.requests[-1].body["tools"])
    assert "[Floodmark read-back fm:0" in json.dumps(provider.requests[-2].body)
    assert "[Floodmark read-back fm:0" in json.dumps(provider.requests[-1].body)


@pytest.mark.parametrize(
    ("run", "how"), [(run_langchain, "openai"), (run_openai_agents, "chat"), (run_pydantic_ai, "openai-chat:gpt-4o")]
)
async def test_an_adapter_that_is_told_so_offers_no_tool(provider, client, run, how):
    provider.script = Reader()
    await run(client, how, window=WINDOW, max_output_tokens=300, recall_tool=False)
    assert not any(RECALL_TOOL in json.dumps(received.body) for received in provider.requests)


async def ask_langchain(client, text):
    agent = create_agent(ChatOpenAI(model="gpt-4"), middleware=[FloodmarkMiddleware(client, "t")])
    await agent.ainvoke({"messages": [text]})


async def ask_openai_agents(client, text):
    await agents.Runner.run(agents.Agent("Reader", model=FloodmarkModel("gpt-4", client, task_id="t")), text)


async def ask_pydantic_ai(client, text):
    await pydantic_ai.Agent("openai-chat:gpt-4", capabilities=[FloodmarkCapability(client, "t")]).run(text)


@pytest.mark.parametrize("ask", [ask_langchain, ask_openai_agents, ask_pydantic_ai])
async def test_a_pause_is_raised_and_a_resume_moves_the_agent_to_its_model(provider, client, ask):
    provider.script = provider.window = None
    text = " ".join(f"Mind valve {n}." for n in range(2500))
    with pytest.raises(Paused):
        await ask(client, text)
    await asyncio.to_thread(client.task("t").resume, model="gpt-4o")
    await ask(client, text)
    assert [received.body["model"] for received in provider.requests] == ["gpt-4o"]
