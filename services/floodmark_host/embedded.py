"""The host that `Client()` runs in its own process. It leaves the caller's logging and OpenTelemetry alone."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from floodmark.client.transports.port import Transport
from floodmark.settings import Settings
from floodmark_host.bootstrap import CONSUMERS, open_host


@asynccontextmanager
async def open_embedded(settings: Settings, tenant: str) -> AsyncIterator[Transport]:
    async with open_host(settings, CONSUMERS) as host:
        yield host.tasks(tenant)
