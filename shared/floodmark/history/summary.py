"""A block: the checked summary of one finished range."""

from pydantic import BaseModel


class SummaryLine(BaseModel):
    """One statement that can stand without the others."""

    seq: int
    """The message that it comes from."""
    text: str
    vital: bool = False
    """It is to outlive the other lines when room runs short."""


class Summary(BaseModel):
    first: int
    last: int
    """Both by `seq`. The block belongs to any branch that holds `last`."""
    lines: list[SummaryLine] = []
    """In time order. A block that failed has none, and nor has one from before blocks had lines."""
    text: str
    """The block in its frame, or empty if it failed."""
    summariser: str
    """The name of the model or the plug-in. Old blocks may say `extractive`."""
    source_tokens: int
    tokens: int
    """Of `text`."""
    model_input_tokens: int = 0
    model_output_tokens: int = 0
    failure: str | None = None
    """Why there are no lines: a kind, never the error's text."""
