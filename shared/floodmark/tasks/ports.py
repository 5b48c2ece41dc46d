"""How one service calls another, whether over the bus or within a process."""

from typing import Protocol

from floodmark.jsontext import Json
from floodmark.wire import RecallReply, RecallRequest


class SendStep(Protocol):
    async def __call__(self, fields: Json, size_bytes: int = 0, /) -> Json:
        """The context, rejected ones included, for a step as `decode_object` gives it.

        The meter keeps `fields`, and the reply shares its messages: encode or copy them, and change neither.
        A step of a large `size_bytes` is worked on off the event loop.
        """


class Recall(Protocol):
    async def __call__(self, request: RecallRequest, *, timeout_seconds: float) -> RecallReply:
        """Raises `TimedOut` if no archiver answers in time."""
