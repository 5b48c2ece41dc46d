"""Callers that wait for a paused task. They are bounded apart, so that a storm of pauses cannot keep a resume out."""

import asyncio
import time

from fastapi import Request

from floodmark.errors import Unavailable
from floodmark.history import TaskKey, TaskState
from floodmark.settings import Settings
from floodmark.tasks.records import Records, version_of
from floodmark_gateway.admission import Admission, hang_up

_POLL_SECONDS = 0.1
_POLLS_PER_SECOND = 1000


class WaitingRoom:
    def __init__(self, records: Records, settings: Settings) -> None:
        self._records, self._admission, self._waiting = records, Admission(settings), 0
        self._closed = False

    def close(self) -> None:
        """Sends waiting callers to another replica, so that they do not hold up a shutdown."""
        self._closed = True

    async def until_resumed(self, request: Request, key: TaskKey, wait_seconds: float) -> None:
        """Also returns when the time is up, or the caller has gone."""
        deadline = time.monotonic() + wait_seconds
        with self._admission.admit(key.tenant):
            state = await self._records.existing(key)
            gone = asyncio.ensure_future(hang_up(request))
            self._waiting += 1
            try:
                while state.status == "paused" and not gone.done() and (left := deadline - time.monotonic()) > 0:
                    pause_seconds = max(_POLL_SECONDS, self._waiting / _POLLS_PER_SECOND)
                    await asyncio.wait([gone], timeout=min(pause_seconds, left))
                    state = await self._refreshed(key, state)
            finally:
                self._waiting -= 1
                gone.cancel()

    async def _refreshed(self, key: TaskKey, state: TaskState) -> TaskState:
        if self._closed:
            raise Unavailable("This gateway is stopping. Ask again.")
        return state if await self._records.version(key) == version_of(state) else await self._records.existing(key)
