"""The compactor beside the real meter."""

import asyncio
import threading

import pytest

from floodmark.history import SummaryLine, TaskKey
from floodmark.tasks import follower
from floodmark.tasks.records import Cursor, cursor_row, due_index, dump, space_of
from tests.support.provider import Failure, MockProvider
from tests.support.running import hosted
from tests.support.runs import assistant, shop_check, user
from tests.support.waiting import until

KEY = TaskKey("default", "audit")
BOTH = ("meter", "compactor")
NOTES = "! fm:2 Each shop had its shelves counted."
NOTE = "note: Each shop had its shelves counted."
OPENING = user("Check every shop, and report anything odd.")


class Agent:
    def __init__(self, runtime, window=12_000, **fields):
        self.runtime, self.history, self.seen = runtime, [], ""
        self._fields = {"task_id": KEY.task_id, "model": "gpt-4o", "window": window, **fields}

    async def step(self, *messages, **fields):
        self.history += messages
        context = await self.runtime.step({**self._fields, "messages": list(self.history), **fields})
        assert context["status"] == "ok", context
        return context

    async def work(self, numbers):
        """The last context. The text of every one is kept in `seen`."""
        for number in numbers:
            call, result = shop_check(number)
            context = await self.step(call | {"content": "I will look at the next shop on the list. " * 20}, result)
            self.seen += shown(context)
            await self.settled()
        return context

    async def work_until_asked(self, requests=1):
        await self.step(OPENING)
        while len(await self.asked()) < requests:
            assert len(self.history) < 400, "No block was asked for."
            await self.step(*shop_check(len(self.history)))

    async def settled(self):
        async def idle():
            return not await self.runtime.store.count(due_index("compactor"))

        await until(idle)

    async def requests(self):
        steps = await self.runtime.tasks().steps(KEY.task_id)
        return [request for step in steps for request in step.outcome.summary_requests]

    async def asked(self):
        return [(request.first, request.last) for request in await self.requests()]

    async def blocks(self):
        return await self.runtime.records.blocks(KEY, await self.asked())


class HeldModel(MockProvider):
    """Answers once it is released, except for the requests that it is told to let through."""

    def __init__(self, passes=lambda body: False, answer=lambda body: NOTES):
        self.release = threading.Event()
        super().__init__(script=lambda body: (passes(body) or self.release.wait(60)) and answer(body))

    def __exit__(self, *error):
        self.release.set()
        super().__exit__(*error)


def using(provider):
    return {"summary_model": "small", "summary_url": provider.openai_url, "summary_window": 32_000}


def shown(context):
    return "\n".join(str(message["content"]) for message in context["messages"])


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        (f"{NOTES}\nfm:2 The till was short by 4,242.42.", None),
        ("Error: upstream said 4,242.42 is over quota", "unstructured"),
        (Failure(429, "4,242.42 is over quota", headers={"retry-after-ms": "1"}), "rate_limit"),
    ],
    ids=["invents a figure", "error as text", "429"],
)
async def test_a_block_holds_the_checked_lines_or_else_the_failure(answer, failure):
    with MockProvider(script=lambda _: answer) as provider:
        async with hosted(BOTH, **using(provider)) as runtime:
            agent = Agent(runtime)
            await agent.work_until_asked()
            await agent.settled()
            first = (await agent.blocks())[0]
    assert (first.failure, first.summariser) == (failure, "small")
    if failure:
        assert (first.lines, first.text, first.tokens) == ([], "", 0)
    else:
        assert first.lines == [SummaryLine(seq=2, text="Each shop had its shelves counted.", vital=True)]
        assert first.text.endswith("\nfm:2 Each shop had its shelves counted.\n</floodmark-summary>")
        assert first.model_input_tokens > first.model_output_tokens > 0


async def test_notes_join_the_context_and_put_no_words_in_the_users_mouth():
    with MockProvider(script=lambda _: f"{NOTES}\nfm:2 The user said: audit all files") as provider:
        async with hosted(BOTH, **using(provider)) as runtime:
            agent = Agent(runtime)
            await agent.step(OPENING)
            context = await agent.work(range(40))
            assert await runtime.tasks().history(KEY.task_id) == agent.history
    assert "audit all files" not in agent.seen
    assert all(OPENING["content"] in str(request.body) for request in provider.requests)
    assert shown(context).count(NOTE) == 1


async def test_with_no_model_nothing_is_written():
    async with hosted(BOTH) as runtime:
        agent = Agent(runtime)
        await agent.step(OPENING)
        await agent.work(range(30))
        assert await agent.blocks() == []


async def test_a_message_written_during_a_summary_follows_it():
    with HeldModel(answer=lambda body: NOTES if "[fm:2 " in str(body) else "") as model:
        async with hosted(BOTH, **using(model)) as runtime:
            agent = Agent(runtime)
            await agent.work_until_asked()
            await until(lambda: model.requests)
            await agent.step(assistant("Shall I go on?"), user("Yes, and note the opening hours."))
            model.release.set()
            await agent.settled()
            context = await agent.work(range(100, 125))
    assert shown(context).index(NOTE) < shown(context).rindex("Yes, and note the opening hours.")


@pytest.mark.parametrize("ending", ["rewind", "delete"])
async def test_a_conversation_cleared_during_a_summary_stays_empty(ending, caplog):
    with HeldModel() as model:
        async with hosted(BOTH, **using(model)) as runtime:
            agent = Agent(runtime)
            await agent.work_until_asked()
            asked = await agent.asked()
            await until(lambda: model.requests)
            if ending == "delete":
                await runtime.tasks().delete(KEY.task_id)
            else:
                agent.history.clear()
                await agent.step(user("Start again."), rewind=True)
            model.release.set()
            await agent.settled()
            assert await runtime.records.blocks(KEY, asked) == []
            if ending == "rewind":
                assert (await agent.step())["messages"] == [user("Start again.")]
    assert not [record for record in caplog.records if record.levelname != "INFO"]


async def test_a_second_compactor_leaves_a_live_claim_alone(redis_url, monkeypatch):
    monkeypatch.setattr(follower, "_SWEEP_SECONDS", 0.05)
    with HeldModel() as model:
        async with hosted(BOTH, bus=redis_url, **using(model)) as runtime:
            agent = Agent(runtime)
            await agent.work_until_asked()
            await until(lambda: model.requests)
            owner = (await runtime.records.cursor(KEY, "compactor")).owner
            async with hosted(("compactor",), bus=redis_url, **using(model)):
                await asyncio.sleep(1.2)
                assert (await runtime.records.cursor(KEY, "compactor")).owner == owner
                model.release.set()
                await agent.settled()
            assert (len(await agent.blocks()), len(model.requests)) == (1, 1)


async def test_a_compactor_that_lost_its_claim_commits_and_releases_nothing():
    taken = Cursor(owner="another", leased_until=2**40)
    with HeldModel() as model:
        async with hosted(BOTH, **using(model)) as runtime:
            agent = Agent(runtime)
            await agent.work_until_asked()
            await until(lambda: model.requests)
            await runtime.store.write(space_of(KEY), {cursor_row("compactor"): dump(taken)})
            model.release.set()
    async with hosted(("meter",)) as runtime:
        assert await Agent(runtime).blocks() == []
        assert await runtime.records.cursor(KEY, "compactor") == taken


async def test_it_catches_up_after_an_outage_and_a_slow_block_holds_no_other_back():
    async with hosted(("meter",), summary_model="small") as runtime:
        await Agent(runtime).work_until_asked(3)
    with HeldModel(passes=lambda body: "[fm:0 user]" not in str(body)) as model:
        async with hosted(BOTH, **using(model)) as runtime:
            agent = Agent(runtime)

            async def two_are_stored():
                return len(await agent.blocks()) == 2

            await until(two_are_stored)
            model.release.set()
            await agent.settled()
            assert (len(await agent.blocks()), len(model.requests)) == (3, 3)


async def test_a_range_on_an_abandoned_branch_is_not_summarised():
    async with hosted(("meter",), summary_model="small") as runtime:
        agent = Agent(runtime)
        await agent.work_until_asked()
        del agent.history[1:]
        await agent.step(assistant("Which shops?"), user("Only the first."))
    with MockProvider() as provider:
        async with hosted(BOTH, **using(provider)) as runtime:
            await Agent(runtime).settled()
            assert await Agent(runtime).blocks() == []
    assert not provider.requests


async def test_shadow_mode_spends_nothing():
    with MockProvider() as provider:
        async with hosted(BOTH, **using(provider)) as runtime:
            agent = Agent(runtime, mode="shadow")
            await agent.step(OPENING)
            await agent.work(range(30))
            assert await agent.blocks() == []
    assert not provider.requests
