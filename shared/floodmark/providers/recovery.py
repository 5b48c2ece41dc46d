"""The one rule for sending a failed call again. The client and the proxy do the I/O around it."""

from dataclasses import dataclass
from typing import Any

from floodmark.jsontext import Json
from floodmark.providers.streams import Stream

# Each retry is smaller than the last and the meter ends in a pause, so this is only a backstop.
_MOST_ATTEMPTS = 12


@dataclass(frozen=True)
class Failure:
    status: int | None
    body: Json | str
    streamed: str | None = None
    shown: bool = False
    """The caller has had part of the reply."""

    @property
    def report(self) -> Json:
        """A step's `provider_error`."""
        return {"status": self.status, "body": self.body, "streamed": self.streamed or None}


class Recovery:
    """Of one call. Every failure is reported to the meter, which answers with a diagnosis and a new context."""

    def __init__(self) -> None:
        self._failures = 0

    def resends(self, failure: Failure, *, curable: bool) -> bool:
        """`curable` is the diagnosis's `retry`. No text may show twice, so a reply that has begun is never resent."""
        self._failures += 1
        return curable and not failure.shown and self._failures < _MOST_ATTEMPTS


class HeldEvents:
    """Holds an SDK's events back until the first output, because a provider may still refuse the request."""

    def __init__(self, stream: Stream, *, hide_usage: bool) -> None:
        self.stream, self._hide_usage = stream, hide_usage
        self._held: list[Any] = []

    def take(self, event: Any) -> Failure | None:
        """The stream's first failure, if this event reports it. Not every SDK raises those."""
        had_failed = self.stream.error
        self.stream.see(event)
        if not (self._hide_usage and self.stream.last_was_only_usage):
            self._held.append(event)
        return self.failure(None, self.stream.error) if self.stream.error and not had_failed else None

    def failure(self, status: int | None, body: Json | str) -> Failure:
        return Failure(status, body, self.stream.text, self.stream.has_output)

    def release(self, *, ended: bool = False) -> list[Any]:
        if not (ended or self.stream.has_output or self.stream.error):
            return []
        held, self._held = self._held, []
        return held
