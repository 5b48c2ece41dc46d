"""What the rest of Floodmark may ask of a message format."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

from floodmark.jsontext import Json
from floodmark.providers.checking import Exchanges
from floodmark.providers.parts import Part
from floodmark.providers.sides import Side
from floodmark.wire import Format


class Provider(Protocol):
    name: Format

    def check(self, message: Any, position: int) -> None:
        """Raises `Rejected` for what the provider would refuse. The other methods take checked messages."""

    def side(self, message: Json) -> Side: ...

    def parts(self, message: Json) -> list[Part]: ...

    def system_parts(self, system: Any) -> list[Part]:
        """Of a system prompt that is given apart from the messages."""

    def readable(self, message: Json) -> str: ...

    def digest(self, message: Json) -> str: ...

    def pairing(self) -> Exchanges: ...

    def rewrite(self, message: Json, texts: Mapping[int, str | None]) -> Json: ...

    def takes_note(self, message: Json) -> bool: ...

    def with_note(self, message: Json, note: str) -> Json: ...

    def compose(self, side: Literal["user", "assistant"], text: str) -> Json: ...

    def marker_count(self, node: Any) -> int: ...
