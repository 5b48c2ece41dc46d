"""A range of the log as what was asked, said and done. Media and thinking are left out."""

from collections.abc import Iterable

from floodmark.facts.reading import shorten, unescape, without_colour
from floodmark.jsontext import Json, well_formed
from floodmark.providers import Provider, Side
from floodmark.strategies.summariser import Passage


def passages_of(provider: Provider, messages: Iterable[tuple[int, Side, Json]]) -> list[Passage]:
    passages = []
    tools: dict[str | None, str] = {}
    for seq, side, message in messages:
        for part in provider.parts(message):
            if part.kind in ("call", "server_call"):
                tools[part.call_id] = shorten(well_formed(part.tool or "server_tool"), 80)
                passages.append(Passage(seq, "call", _plain(part.text), tools[part.call_id]))
            elif part.kind in ("result", "server_result"):
                passages.append(Passage(seq, "result", _plain(part.text), tools.get(part.call_id, ""), part.failed))
            elif part.kind != "text" or not part.text.strip():
                continue
            elif side in ("user", "assistant"):
                passages.append(Passage(seq, "user" if side == "user" else "assistant", well_formed(part.text)))
            else:
                passages.append(Passage(seq, "result", _plain(part.text)))
    return passages


def _plain(text: str) -> str:
    return without_colour(unescape(well_formed(text)))
