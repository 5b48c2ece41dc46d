"""A clamp of one's own, named in the setting `clamp`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True, kw_only=True)
class OversizedResult:
    text: str = field(repr=False)
    tool: str | None
    """None for tool output that came in the user's role."""
    arguments: str | None = field(repr=False)
    """Of the call that it answers, as the model wrote them."""
    ref: str
    """Where the original is kept, such as `fm:12`."""
    max_tokens: int
    count: Callable[[str], int]
    """Counts tokens as the meter will."""


class Clamp(Protocol):
    def __call__(self, result: OversizedResult, /) -> str | None:
        """Text within `max_tokens` that names `ref`, or None to leave this result to Floodmark's clamp."""
