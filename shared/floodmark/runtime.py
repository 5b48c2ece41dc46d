"""What a process gives each of its services."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol

from floodmark.archive import open_archive
from floodmark.bus import RECALLS, STEPS, open_bus
from floodmark.errors import TimedOut
from floodmark.jsontext import Json
from floodmark.settings import Settings
from floodmark.store import open_store
from floodmark.tasks.records import Records
from floodmark.wire import RecallReply, RecallRequest


class Service(Protocol):
    """A service's `build(runtime)` makes one and subscribes it. The host starts the bus afterwards."""

    async def start(self) -> None: ...

    async def stop(self) -> None:
        """Called once the bus has stopped, while the store is still open."""

    def alive(self) -> bool: ...


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.bus = open_bus(settings)
        self.store = open_store(settings)
        self.archive = open_archive(settings)
        self.records = Records(self.store, self.archive)
        self.eager = False
        """Followers do not wait to gather a batch, as in a replay."""
        # A meter or an archiver in this process sets these, and is then called without the bus.
        self.local_meter: Callable[[Json, int], Awaitable[Json]] | None = None
        self.local_recall: Callable[[RecallRequest], Awaitable[RecallReply]] | None = None

    async def step(self, fields: Json, *, size_bytes: int = 0, timeout_seconds: float | None = None) -> Json:
        """The context, rejected ones included, for a step as `decode_object` gives it.

        The meter keeps `fields`, and the reply shares its messages: encode or copy them, and change neither.
        A step of a large `size_bytes` is worked on off the event loop.
        """
        if self.local_meter:
            return await self.local_meter(fields, size_bytes)
        if unnamed := fields.get("step_id") is None:
            fields["step_id"] = uuid.uuid4().hex
        reply = await self.bus.request(
            STEPS,
            fields,
            key=str(fields.get("task_id")),
            id_field="step_id",
            timeout_seconds=timeout_seconds or self.settings.step_timeout_seconds,
        )
        reply.pop("tenant", None)
        if unnamed:
            del reply["step_id"]
        return reply

    async def recall(self, request: RecallRequest, *, timeout_seconds: float) -> RecallReply:
        """Raises `TimedOut` if no archiver answers in time."""
        if self.local_recall:
            try:
                return await asyncio.wait_for(self.local_recall(request), timeout_seconds)
            except TimeoutError:
                raise TimedOut(f"The archiver did not answer within {timeout_seconds:g} s.") from None
        expires_at = datetime.now(UTC) + timedelta(seconds=timeout_seconds)
        request = request.model_copy(update={"request_id": uuid.uuid4().hex, "expires_at": expires_at})
        event = request.model_dump(mode="json", exclude_none=True)
        reply = await self.bus.request(
            RECALLS, event, key=request.task_id, id_field="request_id", timeout_seconds=timeout_seconds
        )
        return RecallReply.model_validate(reply)

    async def close(self) -> None:
        await self.bus.stop()
        await self.store.close()
        await self.archive.close()
