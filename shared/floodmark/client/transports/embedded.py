"""Floodmark in the caller's own process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import entry_points

from floodmark.errors import ConfigurationError
from floodmark.jsontext import Json
from floodmark.settings import Settings
from floodmark.tasks.reading import ServedTasks, Tasks
from floodmark.wire import DEFAULT_TENANT, Hit, Page, RecallQuery, TaskInfo, TaskStatus, decode_object

_LARGE_STEP_BYTES = 256 << 10


class StoreAccess:
    """The requests that the store alone can answer."""

    @property
    def tasks(self) -> Tasks:
        raise NotImplementedError

    async def info(self, task_id: str) -> TaskInfo:
        return await self.tasks.info(task_id)

    async def listed(self, *, status: TaskStatus | None, limit: int, skip: int) -> list[TaskInfo]:
        return await self.tasks.listed(status=status, limit=limit, skip=skip)

    async def history(self, task_id: str, start: int, end: int | None) -> list[Json]:
        return await self.tasks.history(task_id, start, end)

    async def delete(self, task_id: str) -> None:
        await self.tasks.delete(task_id)

    async def delete_memory(self, memory_id: str) -> int:
        return await self.tasks.delete_memory(memory_id)


class EmbeddedTransport(StoreAccess):
    def __init__(self, tasks: ServedTasks) -> None:
        self._tasks = tasks

    @property
    def tasks(self) -> ServedTasks:
        return self._tasks

    async def step(self, body: bytes) -> Json:
        answering = self.tasks.step(decode_object(body), len(body))
        # A large step goes on if its caller gives up, so that the next try finds it done. A small one is spared the
        # turns of the event loop, in which the other services would go first.
        return await (asyncio.shield(answering) if len(body) > _LARGE_STEP_BYTES else answering)

    async def context(self, task_id: str, wait_seconds: float) -> Json:
        return (await self.tasks.context(task_id, wait_seconds=wait_seconds)).to_json()

    async def read(self, task_id: str, ref: str, page: int) -> Page:
        return await self.tasks.read(task_id, ref, page)

    async def recall(self, task_id: str, search: RecallQuery) -> list[Hit]:
        return await self.tasks.recall(task_id, search)


@asynccontextmanager
async def connect(settings: Settings, tenant: str | None) -> AsyncIterator[EmbeddedTransport]:
    host = next(iter(entry_points(group="floodmark.host", name="embedded")), None)
    if host is None:
        raise ConfigurationError("The embedded host is not installed. Install floodmark with pip, or give an address.")
    async with host.load()(settings, tenant or DEFAULT_TENANT) as tasks:
        yield EmbeddedTransport(tasks)
