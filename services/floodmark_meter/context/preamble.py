"""The system prompt and the tools, which are never compacted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from floodmark import jsontext
from floodmark.history import ContextRecipe
from floodmark.history.rendering import Preamble
from floodmark.jsontext import Json
from floodmark.providers import Part, Provider, deferring
from floodmark.recall_tool import with_recall_tool
from floodmark.tasks.records import blob_of
from floodmark.tokens.counter import TokenCounter
from floodmark_meter.context.messages import LoggedMessage


@dataclass(frozen=True)
class CountedPreamble:
    provider: Provider
    sent: Preamble
    shown: Preamble
    names: dict[str, str | None]
    """Of its blobs."""
    size_bytes: int
    _counts: dict[tuple[str, bool], tuple[int, int]] = field(default_factory=dict)
    _loaded: dict[tuple[str, str], int] = field(default_factory=dict)

    @classmethod
    def of(cls, provider: Provider, sent: Preamble) -> tuple[Self, dict[str, bytes]]:
        """With its blobs."""
        blobs = {part: blob_of(value) for part, value in vars(sent).items() if value}
        names = {part: blobs[part][0] if part in blobs else None for part in vars(sent)}
        shown = replace(sent, head=jsontext.well_formed(sent.head))
        return cls(provider, sent, shown, names, sum(len(data) for _, data in blobs.values())), dict(blobs.values())

    def tokens(self, counter: TokenCounter, recall_tool: bool) -> tuple[int, int]:
        """Of the system prompt, and of the tools."""
        if (key := (counter.name, recall_tool)) not in self._counts:
            tools = with_recall_tool(self.provider.name, self.shown.tools) if recall_tool else self.shown.tools
            self._counts[key] = sum(map(counter.message, self._prompts())), counter.tools(tools)
        return self._counts[key]

    def loaded_tokens(self, counter: TokenCounter, messages: Iterable[LoggedMessage]) -> int:
        """Of the deferred tools that these messages bring into the prompt."""
        if not (deferred := self._deferred):
            return 0
        names = deferred.keys() & deferring.names_in(part for logged in messages for part in logged.parts)
        for name in names:
            if (counter.name, name) not in self._loaded:
                self._loaded[counter.name, name] = counter.count(jsontext.to_text(deferred[name]))
        return sum(self._loaded[counter.name, name] for name in names)

    @cached_property
    def _deferred(self) -> dict[str, Json]:
        return deferring.loaded_by_name(self.shown.tools or ())

    def is_in(self, recipe: ContextRecipe) -> bool:
        return self.names == {"head": recipe.head, "system": recipe.system, "tools": recipe.tools}

    def holds(self, text: str) -> bool:
        return any(text in "\n".join(part.text for part in parts) for parts in self._prompts())

    def prompt_without_tools(self) -> str:
        """The system prompt's text, or nothing if the model is offered tools."""
        return "" if self.sent.tools else "\n".join(part.text for parts in self._prompts() for part in parts)

    def _prompts(self) -> list[list[Part]]:
        apart = [self.provider.system_parts(self.shown.system)] if self.shown.system else []
        return [*map(self.provider.parts, self.shown.head), *apart]
