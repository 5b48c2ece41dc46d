"""What the client remembers of the caller's history, so that a step carries only what is new."""

from collections.abc import Iterable
from typing import Any

from floodmark.client.values import copied, differences, same_message
from floodmark.jsontext import Json
from floodmark.providers.sides import side_of_object

WATCHED_MESSAGES = 256
"""The newest messages, in which even an edit made in place is noticed."""


class Mirror:
    """The history that the meter has accepted."""

    def __init__(self) -> None:
        # The caller's own objects: two lists of the same objects compare in a nanosecond a message.
        self._objects: list[Any] = []
        self._head: list[Any] = []
        self._recent: list[Any] = []

    def __len__(self) -> int:
        return len(self._objects)

    def shared_with(self, messages: list[Any]) -> int:
        """How many messages, from the first, are still the same."""
        if messages[: len(self._head)] != self._head:
            return 0
        shared = min(len(self), len(messages))
        first_recent = len(self) - len(self._recent)
        for position in self._replaced(messages):
            if position >= first_recent:
                break
            if not same_message(self._objects[position], messages[position]):
                return position
            self._objects[position] = messages[position]
        watched = messages[first_recent:shared]
        for place in differences(self._recent, watched) if watched != self._recent else ():
            if not same_message(self._recent[place], watched[place]):
                return first_recent + place
            self._recent[place] = copied(watched[place])
        self._objects[first_recent:shared] = watched
        return shared

    def _replaced(self, messages: list[Any]) -> Iterable[int]:
        known = len(self)
        # Slicing the caller's list would touch every message; lengthening ours touches only the new ones.
        self._objects += messages[known:]
        unchanged = self._objects == messages
        del self._objects[known:]
        return () if unchanged else differences(self._objects, messages)

    def cut(self, length: int) -> None:
        del self._recent[max(len(self._recent) - max(len(self) - length, 0), 0) :]
        del self._objects[length:], self._head[length:]

    def extend(self, messages: list[Any]) -> None:
        for message in messages if len(self) == len(self._head) else ():
            if side_of_object(message) != "system":
                break
            self._head.append(copied(message))
        self._objects += messages
        self._recent += copied(messages[-WATCHED_MESSAGES:])
        del self._recent[:-WATCHED_MESSAGES]

    @property
    def head_length(self) -> int:
        return len(self._head)


class Shown:
    """The last context's messages, and the copies of them that the caller is free to change."""

    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._lent: list[Json] = []

    def update(self, keep: int, messages: list[Json]) -> list[Json]:
        """The new context's messages. A copy is lent again unless the caller has changed it."""
        del self.messages[keep:], self._lent[keep:]
        if self._lent != self.messages:
            for position in differences(self._lent, self.messages):
                self._lent[position] = copied(self.messages[position])
        self.messages += messages
        self._lent += copied(messages)
        return self._lent[:]

    def opens(self, messages: list[Any], length: int) -> bool:
        """Whether the caller's history begins with this many of these messages."""
        ours = self.messages[:length]
        if not 0 < length <= len(messages) or (side_of_object(ours[0]) == "system" and ours[0] != messages[0]):
            return False
        return all(same_message(ours[position], messages[position]) for position in differences(ours, messages))
