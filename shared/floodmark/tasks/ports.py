"""How one service calls another, whether over the bus or within a process."""

from typing import Protocol

from floodmark.wire import RecallReply, RecallRequest


class Recall(Protocol):
    async def __call__(self, request: RecallRequest, *, timeout_seconds: float) -> RecallReply:
        """Raises `TimedOut` if no archiver answers in time."""
