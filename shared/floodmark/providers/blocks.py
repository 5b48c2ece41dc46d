"""The message methods that the formats made of typed blocks share."""

from collections.abc import Mapping
from typing import Any, Literal

from floodmark.jsontext import Json
from floodmark.providers import checking, editing, markers, matching, parts, sides
from floodmark.wire import Format


class BlockMessages:
    side = staticmethod(sides.side_of)
    readable = staticmethod(parts.readable)
    digest = staticmethod(matching.digest)
    marker_count = staticmethod(markers.marker_count)

    def __init__(self, name: Format) -> None:
        self.name = name

    def check(self, message: Any, position: int) -> None:
        checking.check_message(self.name, message, position)

    def system_parts(self, system: Any) -> list[parts.Part]:
        return self.parts({"role": "system", "content": system})

    def pairing(self) -> checking.Exchanges:
        return checking.Exchanges(self.name)

    def rewrite(self, message: Json, texts: Mapping[int, str | None]) -> Json:
        return editing.rewrite(self.name, message, texts)

    def takes_note(self, message: Json) -> bool:
        return message.get("role") == "user"

    def with_note(self, message: Json, note: str) -> Json:
        return editing.with_note(self.name, message, note)

    def compose(self, side: Literal["user", "assistant"], text: str) -> Json:
        return {"role": side, "content": text}

    parts = staticmethod(parts.parts_of)
