"""What coding agents send: changing notes, sub-agents, side requests, and histories that they compact themselves."""

import asyncio
import json

import pytest

from floodmark import RECALL_TOOL
from floodmark_gateway.proxy.links import Links
from tests.support.gateway import TASK, Agent, gateway, log, proxy
from tests.support.histories import user
from tests.support.prompt_cache import cache_hit
from tests.support.provider import FORMATS, Call, MockProvider, Reply
from tests.support.provider_counting import messages_of
from tests.support.waiting import until

MARKER = {"cache_control": {"type": "ephemeral"}}
# The headers of a main agent, and of its sub-agent.
THREADS = {
    "anthropic": (
        {"x-claude-code-session-id": "s"},
        {"x-claude-code-session-id": "s", "x-claude-code-agent-id": "sub"},
    ),
    "responses": ({"session-id": "s", "thread-id": "s"}, {"session-id": "s", "thread-id": "sub"}),
    "openai": ({"x-opencode-session-id": "s"}, {"x-opencode-session-id": "sub", "x-parent-session-id": "s"}),
}
each_format = pytest.mark.parametrize("format", FORMATS)


def reading_logs(**rules):
    provider = MockProvider(script=lambda _: Call("read", {"target": f"{len(provider.requests)}.log"}), **rules)
    return provider


def last_sent(up):
    received = up.provider.requests[-1]
    return messages_of(received.format, received.body)


def noted(format, history, kind, note):
    *earlier, last = history
    if kind in ("user", "system"):
        return [*history, {"role": kind, "content": note}]
    if kind == "block":
        blocks = [{"type": "text", "text": last["content"]}] if isinstance(last["content"], str) else last["content"]
        return [*earlier, last | {"content": [*blocks, {"type": "text", "text": note}]}]
    field = "output" if "output" in last else "content"
    return [*earlier, last | {field: f"{last[field]}\n\n{note}"}]


async def noted_turn(agent, kind, note, result):
    """Gives the history that was sent. The agent's own never holds the note."""
    kept, sent = agent.history, noted(agent.format, agent.history, kind, note)
    agent.history = list(sent)
    await agent.turn(result)
    agent.history = kept + agent.history[len(sent) :]
    return sent


@pytest.mark.parametrize(
    ("format", "kind"),
    [*((each, "user") for each in FORMATS), ("anthropic", "block"), ("openai", "system"), ("responses", "paragraph")],
)
async def test_a_note_that_changes_each_time_leaves_one_task_and_a_stable_prefix(format, kind):
    async with proxy(reading_logs(window=16_000, allow_late_system=True), proxy_window=16_000) as up:
        agent = Agent(format, up.url)
        for number in range(45):
            note = f"<status>It is 10:{number:02}.\n\nTwo todos are open.</status>"
            sent = await noted_turn(agent, kind, note, log(number))
            assert last_sent(up) == sent if number < 10 else json.dumps(note)[1:] in json.dumps(last_sent(up)[-1])
            assert json.dumps(last_sent(up)).count("<status>") == 1
        [task] = await up.tasks()
        history = (await up.json(f"/v1/tasks/{task['task_id']}/history"))["messages"]
    assert history == agent.history[:-2]
    assert (len(last_sent(up)) < len(sent), up.provider.refusals) == (True, [])
    assert cache_hit(up.provider.requests) > 0.8


async def test_a_notes_cache_marker_moves_to_what_will_be_sent_again():
    async with proxy(reading_logs()) as up:
        agent = Agent("anthropic", up.url)
        for number in range(7):
            note = {"type": "text", "text": f"It is 10:{number:02}."}
            await noted_turn(agent, "user", [note | MARKER], "Fine.")
        *_, result, last = last_sent(up)
    assert (result["content"][-1].items() >= MARKER.items(), last["content"], up.provider.refusals) == (
        True,
        [note],
        [],
    )


async def test_words_that_looked_like_a_note_and_stayed_join_the_history():
    async with proxy(reading_logs()) as up:
        agent = Agent("openai", up.url)
        for number in range(3):
            await noted_turn(agent, "user", f"It is 10:{number:02}.", "Fine.")
        agent.history.append(user("openai", "Skip the cellar."))
        for _ in range(2):
            await agent.turn("Fine.")
            assert last_sent(up) == agent.history[:-2]
        [task] = await up.tasks()
        assert (await up.json(f"/v1/tasks/{task['task_id']}/history"))["messages"] == agent.history[:-2]


async def test_a_note_is_followed_across_replicas_and_through_a_repeat_with_a_newer_one(redis_url, monkeypatch):
    async with (
        proxy(reading_logs(), bus=redis_url) as one,
        gateway((), bus=redis_url, upstream_url=one.provider.openai_url, proxy_window=4000) as two,
    ):
        agent = Agent("openai", one.url)
        for number in range(8):
            agent.sdk.base_url = f"{(one, two)[number % 2].url}/v1"
            before = agent.history
            sent = await noted_turn(agent, "user", f"It is 10:{number:02}.", "Fine.")
            assert last_sent(one) == sent
            if number == 3:
                agent.history = before
            if number == 5:
                monkeypatch.setattr(Links, "save", lambda *_: asyncio.sleep(0))
        assert len(await one.tasks()) == 1


@each_format
@pytest.mark.parametrize("named", [{}, {"Floodmark-Task": "job"}])
async def test_a_sub_agent_is_a_task_of_its_own_even_with_its_parents_history(format, named):
    async with proxy(reading_logs(window=4000)) as up:
        main, sub = (Agent(format, up.url, headers=headers | named) for headers in THREADS[format])
        await main.turn(log(0))
        sub.history = list(main.history)
        for number in range(1, 9):
            await sub.turn(log(100 + number))
            await main.turn(log(number))
        tasks = await up.tasks()
    assert sorted(task["steps"] for task in tasks) == [8, 9]
    assert not named or {task["task_id"] for task in tasks} == {"job", "job.sub"}


@each_format
@pytest.mark.parametrize("named", [{}, {"Floodmark-Task": "job"}])
async def test_side_requests_leave_the_task_and_its_prefix_alone(format, named):
    headers = THREADS[format][0] | named | {"user-agent": "opencode/1.0"}

    async def title():
        side = Agent(format, up.url, headers=headers, task="Give this a title.", tools=None)
        await side.ask()
        assert last_sent(up) == side.history[:-1]

    async with proxy(reading_logs(window=4000)) as up:
        await title()
        agent = Agent(format, up.url, headers=headers)
        for number in range(12):
            await agent.turn(log(number))
        await agent.turn("Fine.")
        before = last_sent(up)
        await title()
        fork = Agent(format, up.url, headers=headers)
        fork.history = [*agent.history, user(format, "Suggest the next prompt.")]
        await fork.ask()
        agent.history.append(user(format, "Now the cellar."))
        await agent.ask()
        assert len(await up.tasks()) == 1
    assert len(before) < 20 and last_sent(up) == before + agent.history[-4:-1]


@each_format
async def test_a_clients_own_compaction_keeps_the_task_and_its_originals(format):
    async def found():
        reply = await up.http.post(f"/v1/tasks/{task['task_id']}/recall", json={"query": "vault code"})
        return reply.json()["hits"]

    async with proxy(reading_logs(), services=("meter", "archiver")) as up:
        agent = Agent(format, up.url, headers=THREADS[format][0])
        opening = agent.history[:-1]
        for text in ("The vault code is 7731.", log(1), log(2)):
            await agent.turn(text)
        for summary in ("So far: three logs read.", "So far: five logs read."):
            # Codex keeps the user's words ahead of its summary.
            agent.history = [*opening, *[user(format, TASK)] * (format == "responses"), user(format, summary)]
            for _ in range(2):
                await agent.turn("Fine.")
                assert last_sent(up) == agent.history[:-2]
        [task] = await up.tasks()
        hit, *_ = await until(found)
        assert RECALL_TOOL in json.dumps(up.provider.requests[-1].body["tools"])
        up.provider.script = [Call(RECALL_TOOL, {"query": "vault code"})]
        await agent.ask()
        assert "7731" in json.dumps(last_sent(up)[-1])
        assert "7731" in (await up.json(f"/v1/tasks/{task['task_id']}/refs/{hit['ref']}"))["text"]


async def test_a_side_request_is_recorded_apart_where_everything_must_be():
    headers = THREADS["anthropic"][0] | {"Floodmark-Task": "job"}
    async with proxy(proxy_bypass=False) as up:
        await Agent("anthropic", up.url, headers=headers).ask()
        await Agent("anthropic", up.url, headers=headers, task="Give this a title.", tools=None).ask()
        assert sorted((task["task_id"][:5], task["steps"]) for task in await up.tasks()) == [("job", 1), ("proxy", 1)]


async def test_one_session_id_with_another_key_is_another_task():
    async with proxy(MockProvider(script=lambda _: Reply("Yes."))) as up:
        for key in ("one", "two"):
            await Agent("anthropic", up.url, key=key, headers=THREADS["anthropic"][0]).ask()
        assert len(await up.tasks()) == 2


@pytest.mark.parametrize("inherits", [False, True])
async def test_a_codex_sub_agent_keeps_its_errand_and_its_role_while_reports_come_and_go(inherits):
    def mail(author, recipient, text):
        content = [{"type": "input_text", "text": "Payload:"}, {"type": "encrypted_content", "encrypted_content": text}]
        return {"type": "agent_message", "author": author, "recipient": recipient, "content": content}

    errand, role = mail("/root", "/root/audit", "ZXJyYW5k"), {"role": "developer", "content": "You are a child agent."}
    async with proxy(reading_logs(window=4000, allow_late_system=True)) as up:
        agent = Agent("responses", up.url, headers=THREADS["responses"][1])
        await agent.turn(log(0))
        agent.history = [*agent.history * inherits, role, errand]
        for number in range(24):
            await agent.turn(log(number))
            assert errand in last_sent(up) and role in last_sent(up)
            agent.history.append(mail("/root/audit/cellar", "/root/audit", f"cmVwb3J0{number}"))
    assert (len(last_sent(up)) < len(agent.history) // 2, up.provider.refusals) == (True, [])
