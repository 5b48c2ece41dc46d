"""A framework's message objects as Chat Completions messages, each translated once.

A translated message has an `id`, which the meter keeps and does not count. It leads back to the object, so that
whatever the framework or its provider put there survives.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from floodmark.client.values import differences
from floodmark.jsontext import Json

# Frameworks still add to the newest messages in place.
_UNSETTLED = 2
_CARRIED = "object:"


class Translation:
    def __init__(self) -> None:
        self._objects: list[Any] = []
        self._starts: list[int] = []
        self._messages: list[Json] = []
        self._lock = threading.Lock()

    def of(self, objects: Sequence[Any], translate: Callable[[Any], list[Json]]) -> list[Json]:
        """`translate` gives the messages of one object, which may be several or none."""
        objects = list(objects)
        with self._lock:
            settled = max(min(len(self._objects) - _UNSETTLED, len(objects)), 0)
            kept = min(next(differences(self._objects, objects), settled), settled)
            if kept < len(self._starts):
                del self._messages[self._starts[kept] :], self._starts[kept:]
            self._objects = objects[:kept]
            for origin in range(kept, len(objects)):
                self._starts.append(len(self._messages))
                for message in translate(objects[origin]):
                    self._messages.append(message | {"id": f"{origin}:{len(self._messages)}"})
            self._objects = objects
            return self._messages[:]


def carrying(message: Json, serialised: str) -> Json:
    """A reply that the framework's history will lack. Its `id` holds the object itself, for the task to keep."""
    return message | {"id": _CARRIED + serialised}


def carried_by(shown: Json) -> str | None:
    return shown["id"].removeprefix(_CARRIED) if shown.get("id", "").startswith(_CARRIED) else None


def source_of(shown: Json, sent: list[Json]) -> tuple[int, Json] | None:
    """The position of a context message's object, and the message as it was sent. None for one of Floodmark's own."""
    if "id" not in shown or carried_by(shown):
        return None
    origin, position = map(int, shown["id"].split(":"))
    return origin, sent[position]


def chat_call(call_id: str | None, name: str | None, arguments: str) -> Json:
    return {"id": call_id or "", "type": "function", "function": {"name": name or "", "arguments": arguments}}


def changed_arguments(shown: Json, sent: Json) -> dict[str, str]:
    """By call id."""
    pairs = zip(shown.get("tool_calls", ()), sent.get("tool_calls", ()), strict=True)
    return {now["id"]: now["function"]["arguments"] for now, before in pairs if now != before}
