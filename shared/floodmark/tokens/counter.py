"""What parts, messages and tools cost one model."""

from collections.abc import Iterable
from functools import cache

from floodmark import jsontext
from floodmark.jsontext import Json
from floodmark.providers import Part, deferring
from floodmark.tokens.media import media_tokens
from floodmark.tokens.text import tokenizer_named

MESSAGE_TOKENS = 4
_CALL_TOKENS = 4
_SEALED_CHARACTERS_PER_TOKEN = 4


class TokenCounter:
    """Counts for one tokenizer and one family's rules on media, before any correction."""

    def __init__(self, tokenizer: str, family: str) -> None:
        self.name = f"{tokenizer}/{family}"
        self.count = tokenizer_named(tokenizer).count
        self.tokenizer, self.family = tokenizer, family

    def part(self, part: Part, replacement: str | None = None) -> int:
        if replacement is None and part.block is not None:
            return media_tokens(part.block, self.family)
        tokens = self.count(part.text if replacement is None else replacement)
        if part.kind == "call":
            tokens += _CALL_TOKENS + self.count(part.tool or "")
        return tokens + (part.sealed_chars // _SEALED_CHARACTERS_PER_TOKEN if replacement is None else 0)

    def message(self, parts: Iterable[Part]) -> int:
        return MESSAGE_TOKENS + sum(map(self.part, parts))

    def tools(self, tools: list[Json] | None) -> int:
        return self.count(jsontext.to_text(shown)) if (shown := deferring.in_prompt(tools or ())) else 0


counter_for = cache(TokenCounter)
