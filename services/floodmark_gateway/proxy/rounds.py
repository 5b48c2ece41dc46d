"""Read-back behind the proxy: answers the model's calls, and shows the caller one reply."""

import logging
from typing import Any

from floodmark import jsontext
from floodmark.errors import Rejected, Unavailable
from floodmark.jsontext import Json
from floodmark.providers import Provider, Reply
from floodmark.providers.streams import events_in, read_event
from floodmark.tasks import recall_answers
from floodmark.tasks.read_back import ReadBack
from floodmark.tasks.reading import ServedTasks
from floodmark_gateway.proxy.conversation import Conversation

log = logging.getLogger("floodmark.proxy")


class _Event(dict[str, Any]):
    """Keeps the provider's bytes. A changed copy is a plain dict."""

    sent: bytes


class Rounds:
    def __init__(self, provider: Provider, conversation: Conversation, tasks: ServedTasks) -> None:
        self.rule, self._conversation, self._tasks = ReadBack(provider), conversation, tasks

    def options(self) -> Json:
        context = self._conversation.context
        return self.rule.options(context["tools"]) if context.get("serves_recall") else {}

    def shown(self, events: bytes) -> bytes:
        """What goes out now of these whole events."""
        return _written([shown for event in events_in(events) for shown in self.rule.take(_read(event))])

    def rest(self, reply: Reply) -> bytes:
        return _written(self.rule.rest(reply))

    async def settle(self, reply: Reply) -> bool:
        """Whether the model is to be asked again, with the conversation's new context."""
        task_id, read, search = self._conversation.context["task_id"], self._tasks.read, self._tasks.recall
        answers = [await recall_answers.answer(asked, task_id, read, search) for asked in self.rule.questions(reply)]
        if step := self.rule.step(reply, answers):
            try:
                await self._conversation.served(step)
            except (Rejected, Unavailable) as error:
                if self.rule.goes_on:
                    raise
                # The caller's copy of the reply is valid by itself.
                log.warning("A read-back went unrecorded: %s", getattr(error, "code", "unavailable"))
        return self.rule.goes_on


def _read(sent: bytes) -> _Event | bytes:
    if (fields := read_event(sent)) is None:
        return sent
    event = _Event(fields)
    event.sent = sent
    return event


def _written(events: list[Any]) -> bytes:
    return b"".join(map(_bytes_of, events))


def _bytes_of(event: Json | bytes) -> bytes:
    if isinstance(event, bytes | _Event):
        return event if isinstance(event, bytes) else event.sent
    name = event.get("type")
    heading = b"event: %b\n" % name.encode() if isinstance(name, str) and name.isprintable() else b""
    return b"%bdata: %b\n\n" % (heading, jsontext.encode(event))
