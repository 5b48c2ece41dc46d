"""What this gateway last heard of each task, for when the store cannot be asked."""

from dataclasses import dataclass
from typing import Self

from cachetools import LRUCache

from floodmark.history import TaskKey, TaskState
from floodmark.jsontext import Json
from floodmark.wire import DEFAULT_TENANT

_KEPT_TASKS = 50_000


@dataclass(frozen=True, slots=True)
class Standing:
    is_held: bool
    """No call may go round Floodmark."""
    model: str | None
    window: int | None
    """With what the provider's errors have taught."""
    is_altered: bool
    """The provider has been sent something other than the history."""

    @classmethod
    def of(cls, state: TaskState) -> Self:
        outcome = state.last.outcome
        return cls(state.status == "paused", outcome.model, outcome.budget.window, state.view > 0)


class Standings:
    def __init__(self) -> None:
        self.by_task: LRUCache[TaskKey, Standing] = LRUCache(_KEPT_TASKS)

    def note(self, step: Json, context: Json) -> None:
        if context["status"] == "rejected" or step.get("preview"):
            return
        key = TaskKey(step.get("tenant") or DEFAULT_TENANT, context["task_id"])
        before = self.by_task.get(key)
        is_altered = bool(context.get("level") or context.get("actions") or (before and before.is_altered))
        window = context.get("budget", {}).get("window")
        self.by_task[key] = Standing(context["status"] == "paused", context.get("model"), window, is_altered)
