"""What the adapters share: a task for each of a framework's conversations."""

import hashlib
import threading
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from floodmark import jsontext
from floodmark.client import AsyncClient, AsyncTask, Client
from floodmark.client.calling import ModelCall
from floodmark.client.fields import TERMS, check_names
from floodmark.errors import ConfigurationError, Rejected
from floodmark.integrations._translation import Translation
from floodmark.jsontext import Json
from floodmark.providers.sdk import describe_error
from floodmark.recall_tool import with_recall_tool

[RECALL_FUNCTION] = with_recall_tool("responses", None)

# One that was dropped sends its whole history again, once.
_REMEMBERED_CONVERSATIONS = 256


@dataclass
class Conversation:
    task: AsyncTask
    translation: Translation = field(default_factory=Translation)


class Conversations:
    def __init__(self, client: Client | AsyncClient | None, terms: Json) -> None:
        check_names(terms, TERMS - {"format", "system", "tools"})
        self.terms, self._client = terms, client or Client()
        self._known: LRUCache[str, Conversation] = LRUCache(_REMEMBERED_CONVERSATIONS)
        self._lock = threading.Lock()

    def named(self, task_id: str) -> Conversation:
        with self._lock:
            return self._known.get(task_id) or self._open(task_id, task_id)

    def renamed(self, task_id: str, new_id: str) -> Conversation:
        with self._lock:
            return self._open(task_id, new_id)

    def call(
        self, conversation: Conversation, messages: Any, /, *, serves: bool = False, **found: Any
    ) -> "FrameworkCall":
        """`found` is what the framework's request says. The adapter's own arguments outrank it."""
        return FrameworkCall(conversation.task._steps, messages, found | self.terms, serves=serves)

    def run(self, work: Coroutine[Any, Any, Any]) -> Any:
        if isinstance(self._client, Client):
            return self._client._portal.run(work)
        work.close()
        raise ConfigurationError("This agent was called synchronously. Give its adapter a Client, not an AsyncClient.")

    def _open(self, name: str, task_id: str) -> Conversation:
        client = self._client._async if isinstance(self._client, Client) else self._client
        conversation = self._known[name] = Conversation(client.task(task_id))
        return conversation


class FrameworkCall(ModelCall):
    async def prepare(self) -> None:
        try:
            await super().prepare()
            if not self.context.partial:
                return
        except Rejected as refusal:
            if refusal.code not in ("conflict", "history_mismatch"):
                raise
        # The framework owns the history. It may have rewritten it, run a turn in another process, or dropped a
        # reply that was cut, and then it needs a whole one.
        self._fields["rewind"] = True
        await super().prepare()

    def note_message(self, message: Json, usage: Json | None) -> bool:
        """As `note`, for a reply that has been translated."""
        return self.note({"choices": [{"message": message}], "usage": usage})

    @property
    def other_model(self) -> str | None:
        """The model that routing or a resume has moved the task to."""
        return None if self.context.model == self._fields.get("model") else self.context.model

    @property
    def other_output_cap(self) -> int | None:
        """The output limit to ask for. An agent that set none is given one only to cure a refusal."""
        return self.context.max_output_tokens if self.context.caps_output and not self.context.shadow else None


def refused_outright(error: Exception) -> bool:
    """Whether the provider sent no text. Where a framework streams out of our sight, nothing else is safe to retry."""
    return bool((describe_error(error) or {}).get("status"))


def usage_of(input_tokens: int | None, output_tokens: int | None) -> Json | None:
    """From a framework's own counts, in which cached input is included."""
    return {"prompt_tokens": input_tokens, "completion_tokens": output_tokens or 0} if input_tokens else None


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(jsontext.encode(values)).hexdigest()[:24]


def task_id_for(name: str) -> str:
    """A framework's id may be any text."""
    usable = 0 < len(jsontext.encode(name)) <= 250 and "/" not in name and name not in (".", "..")
    return name if usable and jsontext.well_formed(name) == name else fingerprint(name)
