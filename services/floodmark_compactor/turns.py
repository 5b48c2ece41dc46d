"""A range of the log as what was asked, said and done. Media and thinking are left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from floodmark.facts.reading import shorten
from floodmark.jsontext import Json, well_formed
from floodmark.providers import Provider, Side


@dataclass
class Turn:
    kind: Literal["user", "assistant", "call"]
    seq: int
    text: str
    """For a call, its arguments."""
    tool: str = ""
    result: str = ""
    last: int = 0
    """The `seq` of a call's result."""
    failed: bool = False


def turns_of(provider: Provider, messages: Iterable[tuple[int, Side, Json]]) -> list[Turn]:
    """Only text that a real user sent is a `user` turn. An observation is a call with no tool."""
    turns: list[Turn] = []
    waiting: dict[str | None, list[Turn]] = {}
    for seq, side, message in messages:
        for part in provider.parts(message):
            text = well_formed(part.text)
            if part.kind in ("call", "server_call"):
                turns.append(Turn("call", seq, text, shorten(well_formed(part.tool or "server_tool"), 80), last=seq))
                waiting.setdefault(part.call_id, []).append(turns[-1])
            elif part.kind in ("result", "server_result") and waiting.get(part.call_id):
                call = waiting[part.call_id].pop(0)
                call.result, call.last, call.failed = text, seq, part.failed
            elif part.kind not in ("text", "result", "server_result") or not text.strip():
                continue
            elif part.kind == "text" and side in ("user", "assistant"):
                turns.append(Turn("user" if side == "user" else "assistant", seq, text, last=seq))
            else:
                turns.append(Turn("call", seq, "", result=text, last=seq, failed=part.failed))
    return turns


def requests_of(turns: list[Turn]) -> list[tuple[Turn, Turn | None]]:
    """Each user turn, with the reply that closed it: the assistant's last word before the user spoke again."""
    starts = [at for at, turn in enumerate(turns) if turn.kind == "user"]
    closings = [turns[end - 1] for end in [*starts[1:], len(turns)]] if starts else []
    return [(turns[at], end if end.kind == "assistant" else None) for at, end in zip(starts, closings, strict=True)]
