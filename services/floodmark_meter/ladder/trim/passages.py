"""An exchange as passages that can each stay whole or be masked."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass

from floodmark.history import ref_of
from floodmark.tokens.counter import TokenCounter
from floodmark_meter.context.calls import ToolCall
from floodmark_meter.context.draft import Exchange
from floodmark_meter.context.messages import LoggedMessage
from floodmark_meter.context.outputs import LINE_NUMBER, outputs_of

_SECTION = re.compile(r"^(?: *\d{1,9}[→\t])?#{2,4} \S", re.MULTILINE)
_STEP = re.compile(r"^(?: *\d{1,9}[→\t])?(?:#{2,4} )?(?:\d\d?[.、] ?\S|- \[[ xX]\]|Step \d|第.{1,3}步)", re.MULTILINE)
_TELLING_CHARACTERS = 24
_LEAST_REPEATED_LINES = 6
_LONGEST_CHARACTERS = 2_000_000


@dataclass(frozen=True, slots=True)
class Passage:
    logged: LoggedMessage
    position: int
    is_output: bool
    """Otherwise the agent wrote it."""
    lines: frozenset[int]
    """Hashes of its longer lines."""
    files: frozenset[str]
    """Those that its call names."""
    edits: bool
    is_plan: bool
    """It reads as a plan or a specification, which work goes back to for long."""
    lean: str | None = None
    """The same text in fewer tokens, if there is such a form."""
    lean_tokens: int = 0
    has_gaps: bool = False

    @property
    def name(self) -> str:
        return f"#{self.logged.seq}.{self.position}"


def telling_lines(text: str) -> frozenset[int]:
    lines = (line.strip() for line in LINE_NUMBER.sub("", text[:_LONGEST_CHARACTERS]).splitlines())
    return frozenset(hash(line) for line in lines if len(line) >= _TELLING_CHARACTERS)


def without_repeats(text: str, seen: Set[int], seq: int) -> str:
    """Leaves out long runs of lines that the context shows elsewhere."""
    lines, kept, run_start, run_end, at = text.split("\n"), [], None, 0, 0
    for position, line in enumerate([*lines, None]):
        telling = None if line is None else telling_lines(line)
        if telling and telling <= seen:
            run_start, run_end = position if run_start is None else run_start, position + 1
        elif (telling or line is None) and run_start is not None:
            if run_end - run_start >= _LEAST_REPEATED_LINES:
                kept += [
                    *lines[at:run_start],
                    f"[{run_end - run_start} repeated lines left out; kept in {ref_of(seq)}]",
                ]
                at = run_end
            run_start = None
    return "\n".join(kept + lines[at:])


def passages_of(exchange: Exchange, counter: TokenCounter) -> list[Passage]:
    """Worked out once."""
    derived = exchange[0].derived
    if (key := ("passages", exchange[-1].seq, counter.name)) not in derived:
        derived[key] = list(_passages(exchange, counter))
    passages: list[Passage] = derived[key]
    return passages


def _passages(exchange: Exchange, counter: TokenCounter) -> Iterator[Passage]:
    files: dict[str | None, frozenset[str]] = {}
    for logged in exchange:
        for position, part in enumerate(logged.parts if logged.entry.side == "assistant" else ()):
            if part.kind == "call":
                call = ToolCall.read(part)
                named = files[part.call_id] = frozenset(call.files)
                text = "\n".join(value for _, value in call.bulk + call.targets if "\n" in value)
                yield Passage(logged, position, False, telling_lines(text), named, bool(text), _is_plan(text))
            elif part.kind == "text":
                yield Passage(
                    logged, position, False, telling_lines(part.text), frozenset(), False, _is_plan(part.text)
                )
    for output in outputs_of(exchange):
        text, named = output.part.text[:_LONGEST_CHARACTERS], files.get(output.part.call_id, frozenset())
        lean = output.unnumbered() if len(text) < _LONGEST_CHARACTERS else None
        yield Passage(
            output.logged,
            output.position,
            True,
            telling_lines(text),
            named,
            False,
            _is_plan(text),
            lean,
            counter.count(lean or ""),
        )


def _is_plan(text: str) -> bool:
    return "## " in text and len(_SECTION.findall(text)) >= 3 and len(_STEP.findall(text)) >= 3
