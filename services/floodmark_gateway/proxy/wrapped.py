"""What `floodmark wrap` knows of its agent's requests. It travels in the ASGI scope, where no request can put it."""

from dataclasses import dataclass

from starlette.types import Scope

_KEY = "floodmark.wrapped"


@dataclass(frozen=True)
class Wrapped:
    provider_url: str | None
    window: int | None

    def mark(self, scope: Scope) -> None:
        scope[_KEY] = self


def wrapped_in(scope: Scope) -> Wrapped | None:
    return scope.get(_KEY)
