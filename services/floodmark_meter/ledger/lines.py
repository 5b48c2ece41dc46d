"""One short line for each folded call: its tool, target, outcome, and what it brought to light."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from floodmark import facts
from floodmark.history import ref_of
from floodmark.tokens.counter import TokenCounter
from floodmark_meter.context.calls import ToolCall
from floodmark_meter.context.draft import Exchange
from floodmark_meter.context.messages import LoggedMessage
from floodmark_meter.context.outputs import Output, outputs_of
from floodmark_meter.ledger.finds import finds_in

_SHORT_RESULT_CHARACTERS = 60
_LONGEST_CALL_CHARACTERS = 90
_LONGEST_PATHS_CHARACTERS = 200
_REPLY_CHARACTERS = 120
_MOST_FINDS = 300
_CALL_WEIGHT, _ANSWER_WEIGHT, _REMARK_WEIGHT = 1.5, 3.0, 0.3
NOTABLE_WEIGHT = 200.0
_SPACE = re.compile(r"\s+")
_CHANGE_OF_FOLDER = re.compile(r"^cd \S+ && ")
_FILE_PATH = re.compile(r"[^\s:]*[/\\][^\s/\\]*\.[A-Za-z]\w{0,5}")
_PROSE = re.compile(r"[A-Z][a-z]+ \S+ .*|[^\x00-\x7f]{6}.*", re.DOTALL)


class Find(NamedTuple):
    text: str
    tokens: int
    """0 for one that the line's own words show."""
    weight: float


@dataclass(frozen=True, slots=True)
class Line:
    seq: int
    action: str
    outcome: str
    tokens: int
    weight: float
    finds: tuple[Find, ...] = ()

    @property
    def file(self) -> str | None:
        """The path that the call was aimed at, if that was all."""
        target = self.action.partition("(")[2].removesuffix(")")
        return target if self.outcome and _FILE_PATH.fullmatch(target) else None

    @property
    def shown(self) -> str:
        line = f"{ref_of(self.seq)} {self.action}{f' → {self.outcome}' if self.outcome else ''}"
        seen = " ".join(find.text for find in self.finds if find.tokens)
        return f"{line}; saw {seen}" if seen else line


def one_line(text: str, characters: int) -> str:
    text = _SPACE.sub(" ", text[: 4 * characters]).strip()
    if len(text) <= characters:
        return text
    cut = text.rfind(" ", characters // 2, characters)
    return f"{text[: cut if cut > 0 else characters]}…"


def describe_call(call: ToolCall) -> str:
    return f"{call.tool}({_target(call)})"


def _target(call: ToolCall) -> str:
    values = [_CHANGE_OF_FOLDER.sub("", value) for _, value in call.targets]
    if any(map(_FILE_PATH.fullmatch, values)):
        named = [value for name, value in call.targets if _FILE_PATH.fullmatch(value) or _names_a_thing(name, value)]
        return one_line(", ".join(named), _LONGEST_PATHS_CHARACTERS)
    # A sentence beside other arguments is a remark on them, and a small number a detail of paging.
    telling = [value for value in values if not _PROSE.fullmatch(value) and not (value.isdigit() and len(value) < 4)]
    shown = dict.fromkeys(telling or [value for _, value in call.targets + call.bulk][:2])
    return one_line(", ".join(shown), _LONGEST_CALL_CHARACTERS)


def _names_a_thing(argument: str, value: str) -> bool:
    """Such as the inner tool of a dispatching one. Beside a path, other arguments are details of what was done."""
    return argument.lower().endswith(("name", "id", "action", "command")) and len(value.split()) == 1


def describe_outcome(output: Output) -> tuple[str, bool]:
    """And whether it holds an outlier."""
    text = output.part.text
    if output.part.failed:
        return f"failed: {one_line(text, 100)}", False
    if len(text) <= _SHORT_RESULT_CHARACTERS:
        return one_line(text, len(text)) or "no output", False
    outliers = [f"outlier: {one_line(outlier, 200)}" for outlier in facts.outliers(text, 2)]
    failures = [one_line(failure, 100) for failure in facts.failures(text, 1)]
    return "; ".join(failures + outliers) or "done", bool(outliers)


def lines_of(exchange: Exchange, counter: TokenCounter) -> list[Line]:
    """Worked out once for an exchange that is over."""
    first = exchange[0]
    if (key := ("lines", exchange[-1].seq, counter.name)) not in first.derived:
        first.derived[key] = list(_lines(exchange, counter))
    lines: list[Line] = first.derived[key]
    return lines


def _lines(exchange: Exchange, counter: TokenCounter) -> Iterator[Line]:
    outputs = list(outputs_of(exchange))
    for logged in exchange:
        if logged.entry.side == "assistant" and (text := _said(logged)):
            found = finds_in(text, "said")
            if outputs and not found and len(text) < _REPLY_CHARACTERS and text.endswith((":", "：")):
                continue  # It only announces the call, which has its own line.
            # Remarks between calls matter less than an answer to the user.
            line = Line(
                logged.seq,
                f"said: {one_line(text, _REPLY_CHARACTERS)}",
                "",
                0,
                _REMARK_WEIGHT if outputs else _ANSWER_WEIGHT,
            )
            yield _with_finds(line, found, counter)
    for output in outputs:
        outcome, is_notable = describe_outcome(output)
        call = ToolCall.read(output.call) if output.call else ToolCall("observation", [], [])
        found = finds_in(output.part.text, "output")
        for name, weight in (
            *finds_in("\n".join(value for _, value in call.bulk), "written").items(),
            *finds_in(" ".join(value for _, value in call.targets), "target").items(),
        ):
            found[name] = max(found.get(name, 0), weight)
        line = Line(output.logged.seq, describe_call(call), outcome, 0, NOTABLE_WEIGHT if is_notable else _CALL_WEIGHT)
        yield _with_finds(line, found, counter)


def _said(logged: LoggedMessage) -> str:
    return " ".join(part.text for part in logged.parts if part.kind in ("text", "server_call", "server_result")).strip()


def _with_finds(line: Line, found: dict[str, float], counter: TokenCounter) -> Line:
    own = line.shown
    best = set(sorted(found, key=found.__getitem__, reverse=True)[:_MOST_FINDS])
    finds = [
        Find(name, 0 if name in own else counter.count(f" {name}"), round(weight, 2))
        for name, weight in found.items()
        if name in best
    ]
    return replace(line, tokens=counter.count(own) + 3, finds=tuple(finds))
