"""The client when Floodmark is busy or away, and in the processes that people run it in."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.sdk.trace import TracerProvider

from floodmark import AsyncClient, Client, ConfigurationError, FloodmarkError, Rejected, TimedOut, Unavailable
from tests.support.histories import exchange, user
from tests.support.running import hosted
from tests.support.servers import free_port

HELLO = [user("openai", "Hello")]
OK = (200, {}, {"status": "ok", "context_id": "c1", "next_offset": 1, "messages": HELLO})
BUSY = {"status": "rejected", "error": {"code": "overloaded", "message": "Come back later."}}


@contextmanager
def scripted_gateway(*answers):
    """Each answer is a status, headers and a body; None hangs up. Yields its address, and (time, step) for each."""
    received, left = [], list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((time.monotonic(), json.loads(self.rfile.read(int(self.headers["content-length"])))))
            if answer := left.pop(0):
                self.send_response(answer[0])
                for name, value in answer[1].items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(answer[2]).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.fixture
def nowhere():
    return f"http://127.0.0.1:{free_port()}"


def test_a_step_is_resent_as_it_was_and_no_sooner_than_asked():
    with scripted_gateway((429, {"Retry-After": "1"}, BUSY), None, OK) as (url, received), Client(url) as client:
        assert client.task("t", model="gpt-4o").prepare(HELLO).messages == HELLO
    (first_at, first), (second_at, second), (_, third) = received
    assert first == second == third
    assert second_at - first_at >= 1


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        ((503, {"Retry-After": "3600"}, BUSY), Unavailable, "Come back later"),
        ((404, {}, "Not here"), ConfigurationError, "Check the address"),
        ((413, {}, "Too large"), Rejected, "proxy"),
    ],
)
def test_an_answer_that_no_resend_cures_is_raised_at_once(answer, error, words):
    with scripted_gateway(answer) as (url, received), Client(url) as client, pytest.raises(error, match=words):
        client.task("t").prepare(HELLO)
    assert len(received) == 1


def test_the_callers_span_goes_with_the_step():
    with scripted_gateway(OK) as (url, received), Client(url) as client:
        with TracerProvider().get_tracer("agent").start_as_current_span("turn") as span:
            client.task("t").prepare(HELLO)
        assert f"{span.get_span_context().span_id:016x}" in received[0][1]["traceparent"]


def test_a_bus_with_no_meter_times_out(redis_url):
    with Client(redis_url, timeout_seconds=0.5) as client, pytest.raises(TimedOut, match="running"):
        client.task("t", model="gpt-4o").prepare(HELLO)


def test_an_outage_is_an_error_that_names_the_address_and_no_password(nowhere):
    with Client(nowhere.replace("//", "//me:hunter2@"), retries=0) as client, pytest.raises(Unavailable) as raised:
        client.task("t", model="gpt-4o").prepare(HELLO)
    assert nowhere in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_pass_through_is_only_for_a_history_known_to_fit(nowhere):
    long = [user("openai", "请检查每一个阀门。" * 1000)]
    with Client(nowhere, retries=0, pass_through=True) as client:
        task = client.task("t", model="gpt-4o", window=4000)
        assert task.prepare(HELLO).passed_through
        assert task.call(dict, HELLO) == {"model": "gpt-4o", "messages": HELLO}
        assert client.task("t", model="gpt-4o", window=4000, mode="shadow").prepare(long).messages == long
        task.finish(HELLO)
        for refused, messages in ((task, long), (client.task("t", model="unheard-of"), HELLO)):
            with pytest.raises(Unavailable):
                refused.prepare(messages)


async def test_a_long_run_rides_out_an_outage_on_its_last_context(redis_url, monkeypatch):
    monkeypatch.setattr("floodmark.client.async_task._AFTER_OUTAGE_SECONDS", 0)
    messages = list(HELLO)
    for n in range(12):
        messages += exchange("openai", "read", {"n": n}, f"Reading {n} is fine.\n" * 90)
    async with AsyncClient(redis_url, pass_through=True) as client:
        task = client.task("t", model="gpt-4o", window=4000)
        async with hosted(("meter",), bus=redis_url):
            before = await task.prepare(messages)
        new = exchange("openai", "read", {}, "During the outage.")
        with monkeypatch.context() as impatient:
            impatient.setattr(client._link, "_timeout_seconds", 0.2)
            during = await task.prepare(messages + new)
        assert (before.level, during.passed_through, during.messages) == (1, True, before.messages + new)
        messages += new + exchange("openai", "read", {}, "After it.")
        async with hosted(("meter",), bus=redis_url):
            assert not (await task.prepare(messages)).passed_through
            assert await task.history() == messages


@pytest.mark.parametrize(
    ("address", "options", "words"),
    [
        ("localhost:8700", {}, "starts with http"),
        ("", {}, "starts with http"),
        ("http://", {}, "host:port"),
        ("http://127.0.0.1:1", {"tenant": "acme"}, "api_key"),
        ("http://127.0.0.1:1", {"api_key": "密钥"}, "API key"),
        ("http://127.0.0.1:1", {"timeout": 5}, "timeout"),
        (None, {"api_key": "key"}, "tenant"),
        (None, {"saftey": 0.5}, "saftey"),
        (None, {"timeout_seconds": 0}, "timeout_seconds"),
    ],
)
def test_a_wrong_argument_is_named(address, options, words):
    with pytest.raises(ConfigurationError, match=words):
        Client(address, **options)


def test_a_wrong_request_is_named_before_anything_is_sent(nowhere):
    with Client(nowhere) as client:
        for words, request in {
            "task_id": lambda: client.task("a/b"),
            "Did you mean 'window'": lambda: client.task("t", windw=8000),
            "list of messages": lambda: client.task("t").prepare(HELLO[0]),
            "not a reference": lambda: client.task("t").read(".."),
            "limit": lambda: client.tasks(limit=0),
            "status": lambda: client.tasks(status="pause"),
        }.items():
            with pytest.raises(Rejected, match=words):
                request()
    with pytest.raises(FloodmarkError, match="closed"):
        client.tasks()


async def test_the_sync_client_works_inside_a_loop_and_from_threads():
    def run(name):
        task, messages = client.task(name, model="gpt-4o"), [user("openai", name)]
        for n in range(10):
            messages += exchange("openai", "read", {"n": n}, name)
            assert task.prepare(messages).messages == messages

    with Client() as client, ThreadPoolExecutor(4) as pool:
        run("in the loop")
        list(pool.map(run, "abcd"))
        assert [info.steps for info in client.tasks()] == [10] * 5


def test_a_process_that_closes_nothing_exits_cleanly_and_keeps_its_tasks():
    program = """
import asyncio, sys, threading
import floodmark.wire
assert not {"floodmark.client", "httpx"} & sys.modules.keys()
from floodmark import AsyncClient, Client
shared = AsyncClient()
asyncio.run(shared.task("a", model="gpt-4o").prepare("Hello"))
asyncio.run(shared.task("b", model="gpt-4o").prepare("Hello"))
Client().task("c", model="gpt-4o").prepare("Hello")
kept = Client()

def after_the_main_thread():
    threading.main_thread().join()
    kept.task("d", model="gpt-4o").prepare("Hello")

kept.tasks()
threading.Thread(target=after_the_main_thread).start()
"""
    run = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    with Client() as client:
        assert sorted(info.task_id for info in client.tasks()) == ["a", "b", "c", "d"]


def test_a_history_that_is_passed_through_ends_with_the_newest_ephemeral_text(nowhere):
    with Client(nowhere, retries=0, pass_through=True) as client:
        task = client.task("clock", model="gpt-4o")
        kept = task.prepare("Hello.", ephemeral="It is noon.").messages
        [message] = task.prepare(kept, ephemeral="It is one.").messages
    assert message["content"].endswith("It is one.") and "noon" not in message["content"]
