"""Logged messages, and what they cost one model."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from floodmark import jsontext, providers
from floodmark.history import Entry
from floodmark.history.rendering import CONTINUE, Preamble
from floodmark.jsontext import Json
from floodmark.providers import Part
from floodmark.tokens import media_tokens, tokenizer_named

MESSAGE_TOKENS = 4
_REMINDER = re.compile(r"<(system[-_]reminder)>(?:[^<]++|<(?!/?\1>))*+</\1>")
_CALL_TOKENS = 4
_SEALED_CHARACTERS_PER_TOKEN = 4


class Scale:
    """Counts for one tokenizer and one family's rules on media, before any correction."""

    def __init__(self, tokenizer: str, family: str) -> None:
        self.name = f"{tokenizer}/{family}"
        self.count = tokenizer_named(tokenizer).count
        self.tokenizer, self.family = tokenizer, family

    def part(self, part: Part, face: str | None = None) -> int:
        if face is None and part.block is not None:
            return media_tokens(part.block, self.family)
        tokens = self.count(part.text if face is None else face)
        if part.kind == "call":
            tokens += _CALL_TOKENS + self.count(part.tool or "")
        return tokens + (part.sealed_chars // _SEALED_CHARACTERS_PER_TOKEN if face is None else 0)

    def message(self, message: Json) -> int:
        return MESSAGE_TOKENS + sum(map(self.part, providers.parts_of(message)))

    def system(self, preamble: Preamble) -> int:
        field = [{"role": "system", "content": preamble.system}] if preamble.system else []
        return sum(map(self.message, preamble.head + field))

    def tools(self, tools: list[Json] | None) -> int:
        return self.count(jsontext.to_text(tools)) if tools else 0


scale_for = cache(Scale)


@dataclass(slots=True)
class Logged:
    entry: Entry
    message: Json
    """Made valid Unicode."""
    parts: list[Part]
    derived: dict[object, Any] = field(default_factory=dict)
    """What compactions have worked out for the exchange that it opens."""
    _recounts: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def stored(cls, entry: Entry, original: Json) -> Self:
        message = jsontext.well_formed(original)
        return cls(entry, message, providers.parts_of(message))

    @property
    def seq(self) -> int:
        return self.entry.seq

    @property
    def words(self) -> str:
        """What the user wrote, also where it shares the message with tool results."""
        if self.entry.side != "user":
            return ""
        return "\n\n".join(part.text for part in self.parts if part.kind == "text" and part.text.strip())

    @property
    def typed_words(self) -> str:
        """Without what a harness, or Floodmark, wrote in the user's role."""
        words = self.words
        return "" if words == CONTINUE else _REMINDER.sub("", words).strip() if "reminder" in words else words

    @property
    def is_request(self) -> bool:
        """Whether it is a turn of the user's own, and not a remark beside a tool's result."""
        return bool(self.typed_words) and not any(part.kind == "result" for part in self.parts)

    def is_output(self, part: Part) -> bool:
        return part.kind == "result" or (part.kind == "text" and self.entry.side == "tool")

    def tokens(self, scale: Scale) -> list[int]:
        """By part."""
        if scale.name == self.entry.tokenizer:
            return self.entry.tokens
        if scale.name not in self._recounts:
            self._recounts[scale.name] = [scale.part(part) for part in self.parts]
        return self._recounts[scale.name]
