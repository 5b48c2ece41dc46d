"""Histories that are far larger in bytes than any one step, or any request that a provider takes."""

import base64
import io
import json
import random

import anthropic
import pytest
from PIL import Image

from tests.support.gateway import TASK, Agent, gateway, proxy
from tests.support.histories import exchange
from tests.support.provider import MockProvider
from tests.support.running import hosted

PROVIDER_BYTES = 32_000_000


def screenshot(number, size_bytes=750_000):
    """1 MB as it is sent."""
    file = io.BytesIO()
    Image.new("RGB", (800, 600)).save(file, "PNG")
    data = base64.b64encode(file.getvalue() + random.Random(number).randbytes(size_bytes)).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    call, result = exchange("anthropic", "read", {"target": f"screen {number}"}, "")
    return [call, result | {"content": [result["content"][0] | {"content": [image]}]}]


async def show(agent, *turns):
    agent.history += [message for turn in turns for message in turn]
    await agent.ask()
    agent.history.pop()


async def test_sixty_screenshots_are_one_task_and_never_too_much_for_the_bus_or_the_provider(redis_url):
    stores = {"store": redis_url, "bus": redis_url}
    with MockProvider(max_body_bytes=PROVIDER_BYTES) as provider:
        async with hosted(("meter",), **stores), gateway((), upstream_url=provider.openai_url, **stores) as up:
            agent = Agent("anthropic", up.url, model="claude-sonnet-4-5")
            await show(agent, *map(screenshot, range(58)))
            await show(agent, screenshot(58))
            agent.request["system"] += " It is Tuesday."
            await show(agent, screenshot(59))
            [task] = await up.tasks()
            state = await up.runtime.records.existing(up.runtime.tasks().key(task["task_id"]))
            logged = await up.runtime.records.bodies(up.runtime.tasks().key(task["task_id"]), range(state.next_seq))
    assert list(logged.values()) == agent.history
    assert len(provider.requests) == 3 and not provider.refusals
    sent = provider.requests[-1].body
    assert sent["messages"][-1] == agent.history[-1] and sent["system"].endswith("Tuesday.")
    assert TASK in json.dumps(sent["messages"][0])


@pytest.mark.parametrize(("held_bytes", "cause"), [(256 << 20, r"turn at messages\[1\]"), (66 << 20, "limit of 33 MB")])
async def test_past_a_limit_the_sdk_is_told_which(held_bytes, cause):
    async with proxy(max_held_bytes=held_bytes) as up:
        with pytest.raises(anthropic.APIStatusError, match=cause) as raised:
            await show(Agent("anthropic", up.url), screenshot(0, 27_000_000))
        assert raised.value.status_code == 413 and await up.tasks() == []
