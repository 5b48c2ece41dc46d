"""Services start and stop in order, listen where it is safe, and tell probes the truth."""

import asyncio
import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

from floodmark.errors import ConfigurationError, Unavailable
from floodmark.settings import load_settings
from floodmark.tasks.records import Records
from floodmark_host.bootstrap import Host, open_host
from floodmark_host.listening import listen, serving, url_of
from floodmark_host.probes import Probes
from tests.support.commands import floodmark
from tests.support.servers import RedisServer


class Recorder:
    """A service that notes what happens to it."""

    def __init__(self, name, events, *, starts=True):
        self.name, self.events, self.starts, self.living = name, events, starts, True

    def build(self, runtime):
        self.runtime = runtime
        runtime.bus.subscribe("topic", self.name, self.hear)
        return self

    async def hear(self, delivery):
        await asyncio.sleep(0.01)
        self.events.append(f"{self.name} heard")

    async def start(self):
        if not self.starts:
            raise ConfigurationError("no")

    async def stop(self):
        await self.runtime.store.ping()
        self.events.append(f"{self.name} stopped")

    def alive(self):
        return self.living


@pytest.fixture
def install(monkeypatch):
    events, installed = [], {}

    def install(name, **options):
        installed[name] = Recorder(name, events, **options)
        return installed[name]

    def wire(host, names, **_):
        host.services = {name: installed[name].build(host) for name in names}

    monkeypatch.setattr(Host, "wire", wire)
    return install


def probing(host):
    return httpx.AsyncClient(transport=httpx.ASGITransport(Probes(host)), base_url="http://127.0.0.1")


async def test_events_drain_then_services_stop_then_the_store_closes(install):
    service = install("one")
    async with open_host(load_settings(), ["one"]) as host:
        await host.bus.publish("topic", b"{}")
    assert service.events == ["one heard", "one stopped"]
    with pytest.raises(Unavailable):
        await host.store.ping()


async def test_a_service_that_cannot_start_stops_those_before_it(install):
    first, _ = install("one"), install("two", starts=False)
    with pytest.raises(ConfigurationError):
        async with open_host(load_settings(), ["one", "two"]):
            pass
    assert first.events == ["one stopped"]


async def test_liveness_follows_the_loops_and_readiness_the_dependencies(install):
    service = install("one")
    with RedisServer(password="hunter2") as redis:
        async with open_host(load_settings(bus=redis.url, bus_drain_seconds=0), ["one"]) as host, probing(host) as http:
            assert [(await http.get(path)).status_code for path in ("/healthz", "/readyz", "/v1/tasks")] == [
                200,
                200,
                404,
            ]
            redis.kill()
            unready = await http.get("/readyz")
            assert (unready.status_code, set(unready.json()["causes"])) == (503, {"bus", "store"})
            assert str(redis.port) in unready.text and "hunter2" not in unready.text
            assert (await http.get("/healthz")).status_code == 200
            redis.start()
            assert (await http.get("/readyz")).status_code == 200
            service.living = False
            dead = await http.get("/healthz")
            assert (dead.status_code, list(dead.json()["causes"])) == (503, ["one"])


async def test_a_broken_archive_makes_an_archiver_unready_but_not_a_gateway(tmp_path):
    (tmp_path / "file").touch()
    for services, causes in ((["archiver"], ["archive"]), (["archiver", "gateway"], [])):
        async with open_host(load_settings(archive=str(tmp_path / "file")), services) as host, probing(host) as http:
            assert list((await http.get("/readyz")).json().get("causes", [])) == causes


async def test_stopping_finishes_requests_in_progress_and_ends_long_polls(monkeypatch):
    arrived, release = asyncio.Event(), asyncio.Event()
    step = {"task_id": "t", "window": 300, "messages": [{"role": "user", "content": "word " * 500}]}

    async with open_host(load_settings(), ["meter", "gateway"]) as host, httpx.AsyncClient(timeout=60) as http:
        meter = host.step
        await host.step(dict(step))

        async def slow_meter(*arguments):
            arrived.set()
            await release.wait()
            return await meter(*arguments)

        monkeypatch.setattr(host.gateway.state.gate, "send_step", slow_meter)
        polled = watch_calls(monkeypatch, Records, "existing")
        with listen(load_settings(), None, 0, gateway=True) as listener:
            async with serving(Probes(host), listener, drain_seconds=120):
                waiter = asyncio.create_task(http.get(f"{url_of(listener)}/v1/tasks/t/context?wait=60"))
                await polled.wait()
                answer = asyncio.create_task(http.post(f"{url_of(listener)}/v1/steps", json=step | {"window": 9000}))
                await arrived.wait()
                waiter.add_done_callback(lambda _: release.set())
        assert ((await waiter).status_code, (await answer).json()["status"]) == (503, "ok")


def watch_calls(monkeypatch, holder, name):
    called, original = asyncio.Event(), getattr(holder, name)
    monkeypatch.setattr(holder, name, lambda *arguments: called.set() or original(*arguments))
    return called


@pytest.mark.parametrize(
    ("keys", "given", "gateway", "address"),
    [
        (None, None, True, "127.0.0.1"),
        (None, None, False, "127.0.0.1"),
        (None, "0.0.0.0", False, "0.0.0.0"),
        ("acme:key", None, True, "0.0.0.0"),
        ("acme:key", "127.0.0.1", True, "127.0.0.1"),
        (None, "[::1]", True, "::1"),
    ],
)
def test_it_listens_on_loopback_unless_there_are_keys(monkeypatch, keys, given, gateway, address):
    monkeypatch.setattr(socket, "create_server", lambda place, **_: SimpleNamespace(place=place, setsockopt=slice))
    assert listen(load_settings(api_keys=keys), given, 1, gateway=gateway).place[0] == address


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "0"])
def test_a_gateway_with_no_keys_is_not_opened_to_the_network(address):
    with pytest.raises(ConfigurationError, match="FLOODMARK_API_KEYS"):
        listen(load_settings(), address, 0, gateway=True)


def test_one_service_with_no_bus_is_refused():
    result = floodmark("run", "meter")
    assert result.code == 1 and "FLOODMARK_BUS" in result.err and "floodmark up" in result.err


def test_the_embedded_host_leaves_its_program_alone():
    program = """
import asyncio, logging, sys
from floodmark.settings import load_settings
from floodmark_host.embedded import open_embedded

async def main():
    async with open_embedded(load_settings(), "default") as tasks:
        context = await tasks.step(b'{"task_id":"t","window":1000,"messages":[{"role":"user","content":"Hi"}]}')
    heavy = {"fastapi", "uvicorn", "typer", "structlog", "opentelemetry.sdk", "prometheus_client"} & set(sys.modules)
    print(context["status"], logging.getLogger().handlers, heavy)

asyncio.run(main())
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("ok [] set()\n", "")
