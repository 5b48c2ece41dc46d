"""References as a model writes them: several at once, and `fm:12@monday` for another task of the same memory."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from floodmark.errors import Rejected
from floodmark.history import TaskKey, TaskState, parse_ref, ref_of
from floodmark.tasks.records import Records

_MOST_CITED = 16
# These would end the reference, or the tag that holds it.
_RESERVED = re.compile(r'[\s,;%"<>\[\]]')


class Cited(NamedTuple):
    first: int
    last: int
    task_id: str | None = None
    """None for the task that asks."""

    def __str__(self) -> str:
        task = f"@{_RESERVED.sub(lambda found: quote(found[0]), self.task_id)}" if self.task_id else ""
        return ref_of(self.first, self.last) + task


def parse_cited(text: str) -> list[Cited]:
    cited = []
    for word in dict.fromkeys(re.findall(r"[^\s,;]+", text) or [text]):
        ref, _, task_id = word.partition("@")
        if "/" in (task_id := unquote(task_id)):
            raise Rejected("invalid_ref", "A task's name has no '/'. Its references look like fm:12@name.")
        cited.append(Cited(*parse_ref("fm:" + ref.replace("fm:", "")), task_id or None))
    if len(cited) > _MOST_CITED:
        raise Rejected("invalid_ref", f"Give up to {_MOST_CITED} references at once. A range counts as one.")
    return cited


def written(cited: Iterable[Cited]) -> str:
    return ",".join(map(str, cited))


async def task_of(records: Records, key: TaskKey, state: TaskState, cited: Cited) -> tuple[TaskKey, TaskState]:
    """The task that holds what the task `key` cites. Raises `Rejected` unless it exists and `key` may read it."""
    if cited.task_id not in (None, key.task_id):
        key, other = TaskKey(key.tenant, str(cited.task_id)), None
        with suppress(Rejected):
            other = await records.existing(key)
        # One refusal for all, so that it does not tell which tasks exist.
        if not (other and state.terms.memory_id and other.terms.memory_id == state.terms.memory_id):
            raise Rejected("unknown_ref", f"There is no {cited}: no task of that name shares this task's memory.")
        state = other
    if cited.last >= state.next_seq:
        missing, holder = cited._replace(first=cited.last), "that" if cited.task_id else "this"
        raise Rejected("unknown_ref", f"There is no {missing}: {holder} task has {state.next_seq} messages.")
    return key, state
