"""Clamps new results that are too large to arrive whole."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from floodmark.history import ref_of
from floodmark.providers import Part
from floodmark.recall_tool import READ_BACK_HEADER, RECALL_TOOL
from floodmark.wire import Action, ToolLimit
from floodmark_meter import clamp
from floodmark_meter.counting import Logged
from floodmark_meter.draft import Draft, Exchange
from floodmark_meter.finds import best_names, finds_in

SMALLEST_FACE_TOKENS = 60
LINE_NUMBER = re.compile(r"^ *(\d{1,9})(?:→|\t)", re.MULTILINE)
_LEAST_LISTING_LINES = 8
# A face lists names from the part that it leaves out, unless that part is so large that any list would be a lottery.
_NAMES_SHARE, _NAMED_RATIO = 0.15, 30
_NO_LIMIT = ToolLimit()


@dataclass(frozen=True, slots=True)
class Output:
    """A tool's result, with the call that it answers."""

    logged: Logged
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

        text, numbered = LINE_NUMBER.subn(renumber, self.part.text)
        # A table's first column of ids looks the same, but is not padded.
        is_padded = "→" in self.part.text or re.search(r"^ +\d+\t", self.part.text, re.MULTILINE)
        is_listing = is_padded and numbered >= _LEAST_LISTING_LINES and text.count(", from line ") < numbered / 4
        return text if is_listing else None


def outputs_of(messages: Iterable[Logged]) -> Iterator[Output]:
    calls: dict[str | None, Part] = {}
    for logged in messages:
        for position, part in enumerate(logged.parts):
            if part.kind == "call":
                calls[part.call_id] = part
            elif logged.is_output(part):
                yield Output(logged, position, calls.get(part.call_id) if part.call_id else None)


@dataclass(frozen=True)
class Clamper:
    tool_limits: Mapping[str, ToolLimit]
    can_recall: bool

    def limit(self, tool: str) -> ToolLimit:
        return self.tool_limits.get(tool) or self.tool_limits.get("*") or _NO_LIMIT

    def clamp(self, draft: Draft, output: Output, max_tokens: int) -> list[Action]:
        logged, ref = output.logged, ref_of(output.logged.seq)
        max_tokens = max(max_tokens, SMALLEST_FACE_TOKENS)
        if output.part.path is None or draft.part_tokens(logged.seq)[output.position] <= max_tokens:
            return []
        tokens = logged.tokens(draft.scale)[output.position]
        face = output.unnumbered() if tokens < 2 * max_tokens else None
        if face is None or draft.scale.count(face) > max_tokens:
            face = self._face(draft, output, max_tokens, tokens)
        freed = draft.set_face(logged, output.position, face)
        draft.edit().clamped.append(logged.seq)
        return [Action(kind="clamped", refs=[ref], tokens=freed, detail=output.call.tool if output.call else None)]

    def _face(self, draft: Draft, output: Output, max_tokens: int, tokens: int) -> str:
        limit, count = self.limit(output.tool), draft.scale.count
        cut = partial(
            clamp.face,
            output.part.text,
            max_tokens=max_tokens,
            count=count,
            ref=ref_of(output.logged.seq),
            kind=limit.kind,
            fields=limit.fields,
            tokens=tokens,
        )
        hint = f"Call {RECALL_TOOL} with this ref to read it." if self.can_recall else "A narrower call gets a part."
        face = cut(hint=hint)
        if limit.fields or tokens > _NAMED_RATIO * max_tokens:
            return face
        found = {name: weight for name, weight in finds_in(output.part.text, "output").items() if name not in face}
        names = best_names(found, int(_NAMES_SHARE * max_tokens), count)
        return cut(hint=f"{hint} The rest names: {' '.join(names)}") if names else face

    def admit(self, draft: Draft, messages: Iterable[Logged], first_seq: int, max_tokens: int) -> list[Action]:
        """Clamps results from `first_seq` on that are over their tool's limit, or over `max_tokens`."""
        actions = []
        for output in outputs_of(messages):
            if output.logged.seq >= first_seq and not output.is_read_back:
                actions += self.clamp(draft, output, min(self.limit(output.tool).max_tokens or max_tokens, max_tokens))
        return actions

    def squeeze(self, draft: Draft, exchange: Exchange, excess_tokens: int) -> list[Action]:
        """Frees this much of the exchange in progress: its largest results first, and read-backs last."""
        actions: list[Action] = []
        for read_back in (False, True):
            outputs = [output for output in outputs_of(exchange) if output.is_read_back == read_back]
            sizes = [draft.part_tokens(output.logged.seq)[output.position] for output in outputs]
            if (excess := excess_tokens - sum(action.tokens for action in actions)) > 0:
                level = water_level(sizes, sum(sizes) - excess)
                actions += [action for output in outputs for action in self.clamp(draft, output, level)]
        return actions


def water_level(sizes: list[int], total: int) -> int:
    """The highest cap under which the sizes add up to `total` at most."""
    for taken, size in enumerate(sorted(sizes)):
        if size > (level := total // (len(sizes) - taken)):
            return max(level, 0)
        total -= size
    return max(sizes, default=0)
