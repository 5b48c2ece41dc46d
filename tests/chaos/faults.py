"""What goes wrong. Each fault returns once it is over, though the system may still be recovering."""

import asyncio
import resource
from functools import partial

from floodmark.bus import OUTCOMES, RECALLS, STEPS
from floodmark.errors import Unavailable
from tests.support.waiting import until


class Faults:
    def __init__(self, cluster, journal, chance):
        self._cluster, self._journal, self._chance = cluster, journal, chance

    def schedule(self, kills):
        """(name, fault) in order. Redis is emptied first, so that all the rest is held to the full promise."""
        services, victims = self._cluster.services, []
        while len(victims) < kills:
            victims += self._chance.sample(services, len(services))
        faults = [(f"kill -9 {name}", partial(self._kill, service)) for name, service in victims[:kills]]
        stopped = [services[0], *self._chance.sample(services[1:], min(len(services) - 1, 1 + kills // 10))]
        faults += [(f"SIGTERM {name}", partial(self._terminate, name, service)) for name, service in stopped]
        others = [
            ("Redis restarted with its data", self._restart_redis),
            ("broker cut off", self._cut_broker),
            ("poison events", self._poison),
        ]
        if hasattr(resource, "prlimit"):
            others.append(("archive's disk full", self._fill_disk))
        faults += others * (1 + kills // 25)
        self._chance.shuffle(faults)
        return [("Redis restarted empty", self._empty_redis), *faults]

    async def _kill(self, service):
        await self._cluster.wait_until_ready(service)
        service.kill()
        service.start(wait=False)

    async def _terminate(self, name, service):
        await self._cluster.wait_until_ready(service)
        if code := await asyncio.to_thread(service.stop):
            self._journal.problems.append(f"After SIGTERM the {name} ended with code {code}")
        service.start(wait=False)

    async def _restart_redis(self):
        self._cluster.redis.kill()
        await asyncio.sleep(self._chance.random())
        await asyncio.to_thread(self._cluster.redis.start)

    async def _empty_redis(self):
        await asyncio.to_thread(self._cluster.redis.restart, empty=True)
        self._journal.durable = True

    async def _cut_broker(self):
        cluster, meter = self._cluster, self._cluster.one("meter")
        await cluster.wait_until_ready(meter)
        await cluster.relay.cut()
        await asyncio.sleep(1 + 3 * self._chance.random())
        await self._expect_unready_but_alive(meter)
        await cluster.relay.restore()

    async def _fill_disk(self):
        """The kernel fails each of the archiver's writes after its first byte. Mounting a small disk needs root."""
        archiver = self._cluster.one("archiver")
        await self._cluster.wait_until_ready(archiver)
        limits = resource.prlimit(archiver.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(archiver.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        await asyncio.sleep(3)
        await self._expect_alive(archiver)
        resource.prlimit(archiver.process.pid, resource.RLIMIT_FSIZE, limits)

    async def _poison(self):
        mark = b"%d" % len(self._journal.poison)
        events = [(STEPS, b"\xff{" + mark), (STEPS, b"[" * 5000 + mark), (OUTCOMES, mark), (RECALLS, mark)]
        for topic, body in events:
            self._journal.poison.append((topic, body))
            await until(partial(self._published, topic, body))

    async def _published(self, topic, body):
        try:
            await self._cluster.host.bus.publish(topic, body)
        except Unavailable:
            return False
        return True

    async def _expect_unready_but_alive(self, service):
        async def unready():
            return await self._cluster.probe(service, "/readyz") == 503

        try:
            await until(unready, 30)
        except TimeoutError:
            self._journal.problems.append("A service stayed ready without a dependency")
        await self._expect_alive(service)

    async def _expect_alive(self, service):
        if (status := await self._cluster.probe(service, "/healthz")) != 200:
            self._journal.problems.append(f"An outage made /healthz answer {status}")
