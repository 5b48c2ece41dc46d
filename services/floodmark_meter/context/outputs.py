"""Tools' results, each with the call that it answers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from floodmark.facts.reading import LISTING_NUMBER
from floodmark.history import ref_of
from floodmark.providers import Part
from floodmark.recall_tool import READ_BACK_HEADER, RECALL_TOOL
from floodmark_meter.context.messages import LoggedMessage

_LEAST_LISTING_LINES = 8


@dataclass(frozen=True, slots=True)
class Output:
    logged: LoggedMessage
    position: int
    call: Part | None

    @property
    def part(self) -> Part:
        return self.logged.parts[self.position]

    @property
    def tool(self) -> str:
        return (self.call.tool if self.call else None) or "*"

    @property
    def is_read_back(self) -> bool:
        return self.tool == RECALL_TOOL or self.part.text.startswith(READ_BACK_HEADER)

    def unnumbered(self) -> str | None:
        """A file's listing with its line numbers given once for each run; None for anything else."""
        if self.part.path is None or self.is_read_back:
            return None
        last = -2

        def renumber(match: re.Match[str]) -> str:
            nonlocal last
            follows, last = int(match[1]) == last + 1, int(match[1])
            return "" if follows else f"[{ref_of(self.logged.seq)}, from line {last}]\n"

        text, numbered = LISTING_NUMBER.subn(renumber, self.part.text)
        # A table's first column of ids looks the same, but is not padded.
        is_padded = "→" in self.part.text or re.search(r"^ +\d+\t", self.part.text, re.MULTILINE)
        is_listing = is_padded and numbered >= _LEAST_LISTING_LINES and text.count(", from line ") < numbered / 4
        return text if is_listing else None


def outputs_of(messages: Iterable[LoggedMessage]) -> Iterator[Output]:
    calls: dict[str | None, Part] = {}
    for logged in messages:
        for position, part in enumerate(logged.parts):
            if part.kind == "call":
                calls[part.call_id] = part
            elif logged.is_output(part):
                yield Output(logged, position, calls.get(part.call_id) if part.call_id else None)
