"""The error that carries a pause."""

from floodmark.errors import FloodmarkError
from floodmark.wire import Pause


class Paused(FloodmarkError):
    """The task waits for someone to resume it."""

    def __init__(self, task_id: str, pause: Pause) -> None:
        super().__init__(task_id, pause)
        self.task_id, self.pause = task_id, pause

    def __str__(self) -> str:
        return f"Task {self.task_id!r} is paused: {self.pause.message}"
