"""History that the provider holds."""

import pytest

from floodmark import Client, Rejected
from tests.support.gateway import log, proxy
from tests.support.stepping import Bench

ASKED = {"role": "user", "content": "Audit the logs."}
THREAD = {"type": "continue", "previous_message_id": "msg_1"}


def referred(*numbers):
    calls = [{"type": "item_reference", "id": f"fc_{n}"} for n in numbers]
    return calls + [{"type": "function_call_output", "call_id": f"call_{n}", "output": log(n)} for n in numbers]


async def test_a_reference_stays_or_leaves_with_its_result():
    async with proxy() as up:
        history = [ASKED]
        for number in range(0, 16, 2):
            history += referred(number, number + 1)
            reply = await up.http.post("/v1/responses", json={"model": "m", "input": history})
            assert reply.status_code == 200, reply.text
        sent = up.provider.requests[-1].body["input"]
    assert len(sent) < len(history)
    assert sent[-4:] == history[-4:]


def test_a_reference_excuses_only_one_result():
    with Bench(format="responses") as bench:
        assert bench.step([ASKED, *referred(1), referred(2)[1]])["error"]["code"] == "orphan_result"


async def test_a_thread_that_goes_on_is_passed_on():
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "Read."}]}
    request = {"model": "m", "max_tokens": 9, "thread": THREAD, "messages": [result]}
    async with proxy() as up:
        reply = await up.http.post("/v1/messages", json=request)
    assert (reply.status_code, reply.headers["floodmark-mode"]) == (200, "passed")
    assert up.provider.requests[-1].body == request


def test_a_call_refuses_such_a_thread_by_name():
    with Client(store=":memory:") as client, pytest.raises(Rejected, match="'thread'"):
        client.task("t", format="anthropic", window=4000).call(dict, [ASKED], thread=THREAD)
