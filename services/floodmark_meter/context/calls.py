"""What a tool call was aimed at."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from floodmark.facts.reading import read_json, shorten
from floodmark.jsontext import to_text, well_formed
from floodmark.providers import Part

_TARGETS_CHARACTERS = 240
_MOST_VALUES = 200
_FILE = re.compile(r"[\w@-][\w.@-]{0,120}+(?<=\w)")
_EXTENSION = re.compile(r"\w\.[A-Za-z][A-Za-z0-9]{0,5}$")
_PLAIN_KEY = re.compile(r"(?i)^$|(?:_name|path|command|cmd|query|url|pattern)$")


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: Any
    targets: list[tuple[str, str]]
    """The short arguments, by name: paths, commands, queries and ids."""
    bulk: list[tuple[str, str]]
    """The long or many-lined ones, such as the text of an edit, and those that a line has no room for."""
    files: tuple[str, ...]
    """By base name, since one file is reached by several paths."""

    @classmethod
    def read(cls, part: Part) -> Self:
        arguments, room = well_formed(read_json(part.text)), _TARGETS_CHARACTERS
        targets: list[tuple[str, str]] = []
        bulk: list[tuple[str, str]] = []
        for name, value in _values("", part.text if arguments is None else arguments):
            is_bulk = len(value) > room or (value.strip().count("\n") > 1 and not _PLAIN_KEY.search(name))
            (bulk if is_bulk else targets).append((name, value))
            room -= 0 if is_bulk else len(name) + len(value)
        words = _FILE.findall(" ".join(value for _, value in targets))
        files = tuple(dict.fromkeys(filter(_EXTENSION.search, words)))
        return cls(shorten(part.tool or "", 80), arguments, targets, bulk[:_MOST_VALUES], files)

    @property
    def description(self) -> str:
        """Such as `search(origin=ATL, date=2031-05-21)`. A key that its value explains is left out."""
        # Beside a command, a description only says it again.
        has_command = any(name == "command" for name, _ in self.targets)
        targets = [(name, value) for name, value in self.targets if not (has_command and name == "description")]
        shown = [
            value if _PLAIN_KEY.search(name) and value not in ("true", "false", "null", "[]") else f"{name}={value}"
            for name, value in targets
        ]
        return f"{self.tool}({' '.join(', '.join(shown + ['…'] * bool(self.bulk)).split())})"


def _values(name: str, node: Any) -> Iterator[tuple[str, str]]:
    pending = [(name, node)]
    while pending:
        name, node = pending.pop()
        if isinstance(node, dict) and (node or not name):
            pending += reversed(node.items())
        elif isinstance(node, list) and node:
            pending += [(name, item) for item in reversed(node)]
        elif node != "":
            yield name, node if isinstance(node, str) else to_text(node)
