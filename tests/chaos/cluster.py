"""The system under test: a broker behind a relay, a durable Redis, a webhook receiver and a process per service."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack

import httpx

from floodmark.settings import Settings
from floodmark_host.bootstrap import Host
from tests.support.receivers import WebhookReceiver
from tests.support.relay import Relay
from tests.support.running import Floodmark
from tests.support.servers import RedisServer, fronted_kafka

SERVICES = ("meter", "meter", "gateway", "archiver", "alerting", "compactor")


class Cluster:
    def __init__(self, bus, patience_seconds):
        self.patience_seconds = patience_seconds
        self._bus, self._stack = bus, AsyncExitStack()

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            enter = stack.enter_context
            # Killing the process loses nothing that it has written, so the disk need not be synced.
            self.redis = enter(RedisServer("--appendfsync", "no", persistent=True))
            relay = fronted_kafka() if self._bus == "kafka" else Relay(self.redis.port)
            self.relay = await stack.enter_async_context(relay)
            self.receiver = enter(WebhookReceiver())
            self.address = f"{self._bus}://127.0.0.1:{self.relay.port}"
            settings = {"bus": self.address, "data_dir": enter(tempfile.TemporaryDirectory(prefix="floodmark-chaos-"))}
            settings |= {"store": self.redis.url} if self._bus == "kafka" else {}
            # Old messages move to the archive during the run, and takeovers come sooner than by default.
            settings |= {"archive_shared": True, "hot_steps": 10, "bus_reclaim_seconds": 3}
            settings["step_timeout_seconds"] = self.patience_seconds
            env = {f"FLOODMARK_{name.upper()}": value for name, value in settings.items()} | self.receiver.env
            env |= {name: "" for name in os.environ if name.startswith("FLOODMARK_") and name not in env}
            self.services = [(name, Floodmark("run", name, env=env)) for name in SERVICES]
            for _, service in self.services:
                stack.push(service)
                service.start(wait=False)
            self.host = Host(Settings.model_validate(settings))
            stack.push_async_callback(self.host.close)
            self._http = await stack.enter_async_context(httpx.AsyncClient(trust_env=False, timeout=30))
            await self.wait_until_ready()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def one(self, name):
        return dict(self.services)[name]

    async def probe(self, service, path):
        """The status, or None while it does not listen."""
        try:
            return (await self._http.get(service.url + path)).status_code
        except httpx.TransportError:
            return None

    async def wait_until_ready(self, *services):
        for service in services or [service for _, service in self.services]:
            async with asyncio.timeout(180):
                while await self.probe(service, "/readyz") != 200:
                    assert service.process.poll() is None, f"A service ended by itself:\n{service.logs[-3000:]}"
                    await asyncio.sleep(0.1)
