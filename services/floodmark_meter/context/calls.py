"""What a tool call was aimed at."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from floodmark.facts.reading import read_json
from floodmark.providers import Part

_LONGEST_TARGET_CHARACTERS = 300
_MOST_VALUES = 40
_FILE = re.compile(r"[\w@-][\w.@-]{0,120}+(?<=\w)")
_EXTENSION = re.compile(r"\w\.[A-Za-z][A-Za-z0-9]{0,5}$")


@dataclass(frozen=True)
class ToolCall:
    tool: str
    targets: list[tuple[str, str]]
    """The short arguments, by name: paths, commands, queries and ids."""
    bulk: list[tuple[str, str]]
    """The long or many-lined ones, such as the text of an edit."""

    @classmethod
    def read(cls, part: Part) -> Self:
        arguments = read_json(part.text)
        targets: list[tuple[str, str]] = []
        bulk: list[tuple[str, str]] = []
        for name, value in _values("", part.text if arguments is None else arguments):
            is_bulk = len(value) > _LONGEST_TARGET_CHARACTERS or value.strip().count("\n") > 1
            (bulk if is_bulk else targets).append((name, value))
        return cls(part.tool or "", targets[:_MOST_VALUES], bulk[:_MOST_VALUES])

    @property
    def files(self) -> set[str]:
        """By base name, since one file is reached by several paths."""
        return files_in(" ".join(value for _, value in self.targets))


def files_in(text: str) -> set[str]:
    return {word for word in _FILE.findall(text) if _EXTENSION.search(word)}


def _values(name: str, node: Any) -> Iterator[tuple[str, str]]:
    pending = [(name, node)]
    while pending:
        name, node = pending.pop()
        if isinstance(node, dict):
            pending += reversed(node.items())
        elif isinstance(node, list):
            pending += [(name, item) for item in reversed(node)]
        elif node is not None and node != "":
            yield name, str(node)
