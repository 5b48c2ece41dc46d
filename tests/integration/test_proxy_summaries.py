"""Blocks written by the agent's own provider."""

import json
import logging
import re
import threading

import pytest
import redis

from floodmark.history import TaskKey
from floodmark.summaries.prompting import INSTRUCTIONS
from tests.support.gateway import Agent, gateway, log, proxy
from tests.support.provider import FORMATS, Call, Failure, MockProvider, Reply
from tests.support.waiting import until

KEY, SECRET = TaskKey("default", "audit"), "sk-the-agents-own-secret"
HEADERS = {"Floodmark-Task": KEY.task_id, "Idempotency-Key": "once", "X-Team": "stores"}


def is_for_notes(body):
    return INSTRUCTIONS[:30] in json.dumps(body)


def true_notes(body):
    seq, shelf = re.search(r"fm:(\d+) result read\] (shelf \S+)", json.dumps(body)).groups()
    return f"! fm:{seq} Spare parts were counted from {shelf} on"


def provider_with(notes=true_notes):
    def script(body):
        return notes(body) if is_for_notes(body) else Reply(calls=[Call("read", {"target": "next.log"})])

    return MockProvider(script=script, window=4000, api_key=SECRET)


def asked_for_notes(provider):
    return [received for received in provider.requests if is_for_notes(received.body)]


async def requested(up):
    steps = await up.runtime.tasks().steps(KEY.task_id)
    return [(request.first, request.last) for step in steps for request in step.outcome.summary_requests]


async def work_until_asked(up, format="openai", *, headers=None, stream=False):
    agent = Agent(format, up.url, key=SECRET, headers=HEADERS | (headers or {}))
    for number in range(40):
        await agent.turn(log(number), stream=stream)
        if await requested(up):
            return agent
    raise AssertionError("No block was asked for.")


async def blocks(up):
    ranges = await requested(up)

    async def all_are_stored():
        return len(await up.runtime.records.blocks(KEY, ranges)) == len(ranges)

    await until(all_are_stored)
    return await up.runtime.records.blocks(KEY, ranges)


@pytest.mark.parametrize("format", FORMATS)
async def test_one_setting_has_the_agents_provider_write_the_blocks(format):
    async with proxy(provider_with(), proxy_summaries=True) as up:
        await work_until_asked(up, format, stream=True)
        written = await blocks(up)
    assert not up.provider.refusals
    for block in written:
        assert (block.summariser, block.failure, block.lines[0].vital) == ("mock-model", None, True)
        assert block.model_input_tokens > block.model_output_tokens > 0
    for received in asked_for_notes(up.provider):
        assert (received.format, received.headers["x-team"]) == (format, "stores")
        assert not {"idempotency-key", "floodmark-task"} & received.headers.keys()
        assert not {"tools", "stream"} & received.body.keys()
        assert received.body.get("store") is (False if format == "responses" else None)


async def test_its_notes_reach_the_agent():
    async with proxy(provider_with(), proxy_summaries=True) as up:
        agent = await work_until_asked(up)
        for number in range(40, 60):
            await blocks(up)
            await agent.turn(log(number))
    assert "note: Spare parts were counted" in json.dumps([received.body for received in up.provider.requests])


@pytest.mark.parametrize("notes", [true_notes, lambda _: Failure(401, f"Incorrect key: {SECRET}")], ids=["ok", "401"])
async def test_the_key_reaches_neither_the_bus_nor_the_store_nor_a_log(notes, redis_url, caplog):
    caplog.set_level(logging.DEBUG, "floodmark")
    # The monitor sees every command, and so also what was written and then deleted.
    with redis.Redis.from_url(redis_url) as server, server.monitor() as monitor:
        async with proxy(provider_with(notes), proxy_summaries=True, bus=redis_url) as up:
            await work_until_asked(up)
            block = (await blocks(up))[0]
        server.echo("the-end")
        commands = b""
        while b"the-end" not in commands[-100:]:
            commands += monitor.connection.read_response(disable_decoding=True)
    assert block.failure == (None if notes is true_notes else "unauthorised")
    assert b"model_output_tokens" in commands
    assert SECRET not in commands.decode() + caplog.text


async def test_another_model_can_be_named_and_the_compactor_stays_out():
    with MockProvider() as other:
        settings = {"proxy_summary_model": "cheap", "summary_model": "small", "summary_url": other.openai_url}
        async with proxy(provider_with(), services=("meter", "compactor"), proxy_summaries=True, **settings) as up:
            await work_until_asked(up)
            assert {block.summariser for block in await blocks(up)} == {"cheap"}
    assert {received.body["model"] for received in asked_for_notes(up.provider)} == {"cheap"}
    assert not other.requests


async def test_a_slow_block_holds_no_call_up_is_paid_for_once_and_outlives_its_gateway():
    release = threading.Event()
    with provider_with(lambda body: release.wait(60) and true_notes(body)) as provider:
        settings = {"upstream_url": provider.openai_url, "proxy_window": 4000, "proxy_summaries": True}
        async with gateway(**settings) as up:
            agent = await work_until_asked(up)
            await until(lambda: asked_for_notes(provider))
            for number in range(3):
                await agent.turn(f"shelf {number} is empty")
            bodies = [json.dumps(received.body) for received in asked_for_notes(provider)]
            assert len(bodies) == len(set(bodies))
        release.set()
        async with gateway(**settings) as up:
            agent.sdk = agent.sdk.with_options(base_url=f"{up.url}/v1")
            await agent.ask()
            assert all(block.lines for block in await blocks(up))


@pytest.mark.parametrize("settings", [{}, {"proxy_summaries": True, "proxy_mode": "shadow"}], ids=["off", "shadow"])
async def test_nothing_is_spent_unasked(settings):
    provider = provider_with()
    provider.window = 100_000
    async with proxy(provider, **settings) as up:
        agent = Agent("openai", up.url, key=SECRET)
        for number in range(15):
            await agent.turn(log(number))
    assert len(provider.requests) == 15
