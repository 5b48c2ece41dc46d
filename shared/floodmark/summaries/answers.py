"""A model to ask, and what its reply or its error comes to."""

from dataclasses import dataclass
from typing import Any, Protocol

from floodmark.providers import Reply, usage
from floodmark.providers.failures import diagnose

_STATUSES = {400: "bad_request", 401: "unauthorised", 403: "unauthorised", 404: "not_found", 422: "bad_request"}
_STATUSES |= {413: "overflow", 429: "rate_limit"}
_OVERFLOWS = ("input_too_long", "input_plus_output_too_long", "payload_too_large")
_ENDINGS = {"cut_off": "cut_off", "refused": "refused", "failed": "unavailable"}


@dataclass(frozen=True)
class Answer:
    text: str = ""
    failure: str | None = None
    """A kind. An error's own text may quote the request, so it goes nowhere."""
    input_tokens: int = 0
    output_tokens: int = 0


class Model(Protocol):
    async def open(self) -> bool:
        """False if it has no key."""

    async def ask(self, system: str, text: str, max_tokens: int) -> Answer: ...


def answered(reply: Reply) -> Answer:
    spent = usage.prompt_tokens(reply.usage) or 0, usage.output_tokens(reply.usage) or 0
    return Answer(reply.text, _ENDINGS.get(reply.ending), *spent)


def failed(status: int | None, body: Any) -> Answer:
    overflows = diagnose(status, body).kind in _OVERFLOWS
    return Answer(failure="overflow" if overflows else _STATUSES.get(status or 0, "unavailable"))
