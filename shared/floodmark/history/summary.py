"""A block: the checked summary of one finished range."""

from pydantic import BaseModel


class Summary(BaseModel):
    first: int
    last: int
    """Both by `seq`. The block belongs to any branch that holds `last`."""
    text: str
    """Complete with its frame, ready to stand in a context."""
    summariser: str
    """`extractive`, or the model's name."""
    source_tokens: int
    tokens: int
    model_input_tokens: int = 0
    model_output_tokens: int = 0
    failure: str | None = None
    """Why the model's summary was not used: a kind, never the error's text."""
