"""Against llama.cpp's server with a 2048-token window, such as LLAMA_SERVER_URL=http://127.0.0.1:18080/v1."""

import os

import anthropic
import openai
import pytest

from tests.support.gateway import Agent, gateway, log

URL, WINDOW, TURNS = os.environ.get("LLAMA_SERVER_URL", "").rstrip("/"), 2048, 42

pytestmark = [
    pytest.mark.skipif(not URL, reason="Set LLAMA_SERVER_URL to a llama.cpp server with a 2048-token window."),
    pytest.mark.parametrize("format", ["openai", "anthropic"]),
    pytest.mark.timeout(1800),
]


async def run(format, url):
    agent = Agent(format, url, model="smollm2", tools=None, max_tokens=8)
    for number in range(TURNS):
        await agent.turn(f"Here is log {number}.\n{log(number)}", stream=number % 2 == 0)


async def test_a_run_ten_times_the_window_meets_no_overflow_though_the_window_is_set_too_large(format):
    async with gateway(upstream_url=URL, proxy_window=4 * WINDOW) as up:
        await run(format, up.url)
        [task] = await up.tasks()
        report = await up.json(f"/v1/tasks/{task['task_id']}/report")
    print(format, report)
    assert report["peak_ungoverned_tokens"] >= 10 * WINDOW
    assert task["budget"]["window"] == WINDOW
    assert 1 <= report["recoveries"] <= 2


async def test_with_no_window_set_the_server_is_asked_for_its_own(format):
    async with gateway(upstream_url=URL) as up:
        await Agent(format, up.url, model="smollm2", tools=None, max_tokens=8).ask()
        [task] = await up.tasks()
    assert task["budget"]["window"] == WINDOW


async def test_the_same_run_fails_without_floodmark(format):
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="exceed"):
        await run(format, URL.removesuffix("/v1"))
