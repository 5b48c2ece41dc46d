"""A summariser of one's own, named in the `summariser` setting."""

from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from floodmark.history.summary import SummaryLine

__all__ = ["Passage", "Summariser", "SummaryJob", "SummaryLine"]


@dataclass(frozen=True)
class Passage:
    """The text of one part of a message, with its JSON escapes undone."""

    seq: int
    kind: Literal["user", "assistant", "call", "result"]
    """Only what a real user sent is `user`. Tool output in the user's role is a `result`."""
    text: str
    """For a call, its arguments."""
    tool: str = ""
    failed: bool = False
    """The provider's format marks this result as an error."""


@dataclass(frozen=True)
class SummaryJob:
    passages: Sequence[Passage]
    """The range, whole and in order, without media and thinking."""
    instruction: str
    """The user's first message in the task, for orientation."""
    max_tokens: int
    """For the text of all lines together."""


class Summariser(Protocol):
    def __call__(self, job: SummaryJob, /) -> Iterable[SummaryLine] | Awaitable[Iterable[SummaryLine]]:
        """A function, plain or `async`. Its lines are checked against the passages, and thinned to fit."""
