"""A note that ends one request, such as the time, and that the next request leaves out.

Nothing marks one. So each ending that could be a note is remembered, and the next request shows which it was.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from floodmark import jsontext
from floodmark.errors import Rejected
from floodmark.history import ephemeral
from floodmark.jsontext import Json
from floodmark.providers import Provider
from floodmark.providers.blocks import blocks_of
from floodmark.providers.parts import TEXT_BLOCKS, Part
from floodmark_gateway.proxy.reading import Reading, chained

NoteKind = Literal["message", "block", "paragraph"]

_LONGEST_CHARACTERS = 16_000
_MARKER = "cache_control"
_CLOSING_TAG = re.compile(r"</([\w-]{1,64})>\s*\Z")


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    piece: Json
    """The message or the block, as the caller wrote it."""
    rest: Json | None
    """The last message without it."""
    stem: str
    """The digest of the history without it."""

    def taken_from(self, messages: list[Json]) -> list[Json]:
        """A cache marker on the note would store a prefix that never comes again, so it moves to the history's end."""
        kept = [*messages[:-1], self.rest] if self.rest and messages else messages[:-1]
        marker = next(filter(None, (block.get(_MARKER) for block in self._blocks())), None)
        if marker and kept and isinstance(kept[-1], dict) and (blocks := blocks_of(kept[-1])):
            last = blocks[-1] | {_MARKER: marker} if isinstance(blocks[-1], dict) else blocks[-1]
            kept[-1] = kept[-1] | {"content": [*blocks[:-1], last]}
        return kept

    def added_to(self, provider: Provider, shown: list[bytes]) -> list[bytes]:
        last: Json = jsontext.decode(shown[-1])
        blocks = [{name: value for name, value in block.items() if name != _MARKER} for block in self._blocks()]
        parts = provider.parts(last)
        if self.kind == "message":
            ending = [last, self.piece | {"content": blocks} if provider.marker_count(self.piece) else self.piece]
        elif self.kind == "block" and provider.takes_note(last):
            ending = [last | {"content": [*blocks_of(last), *blocks]}]
        elif self.kind == "paragraph" and _ends_in_text(parts):
            ending = [provider.rewrite(last, {len(parts) - 1: parts[-1].text + self.text})]
        else:
            ending = [last, provider.compose("user", self.text)]
        return [*shown[:-1], *map(jsontext.encode, ending)]

    def _blocks(self) -> list[Json]:
        return [self.piece] if self.kind == "block" else list(filter(_is_text, blocks_of(self.piece)))


def possible_notes(reading: Reading) -> dict[NoteKind, Note]:
    provider = reading.envelope.provider
    *earlier, last = reading.messages(len(reading.ends) - min(reading.length, 2))
    try:
        for message in (*earlier, last):
            provider.check(message, 0)
    except Rejected:  # The step will say what is wrong.
        return {}
    if provider.side(last) == "assistant":
        return {}
    before = reading.chain[-2] if earlier else ""
    follows_reply = not earlier or provider.side(earlier[0]) == "assistant"
    return {
        kind: Note(kind, text, piece, rest, chained(before, provider.digest(rest)) if rest else before)
        for kind, text, piece, rest in _endings(provider, last, whole=not follows_reply)
        if text.strip() and len(text) <= _LONGEST_CHARACTERS
    }


def _endings(provider: Provider, last: Json, *, whole: bool) -> Iterator[tuple[NoteKind, str, Json, Json | None]]:
    parts, blocks = provider.parts(last), last.get("content")
    if whole and provider.side(last) != "tool" and all(part.kind == "text" for part in parts):
        yield "message", "\n".join(part.text for part in parts), last, None
    if isinstance(blocks, list) and len(blocks) > 1 and provider.takes_note(last) and _is_text(blocks[-1]):
        yield "block", blocks[-1]["text"], blocks[-1], last | {"content": blocks[:-1]}
    if _ends_in_text(parts) and (start := _last_paragraph(parts[-1].text)):
        text = parts[-1].text
        yield "paragraph", text[start:], {}, provider.rewrite(last, {len(parts) - 1: text[:start]})


def _ends_in_text(parts: list[Part]) -> bool:
    return bool(parts and parts[-1].kind in ("text", "result") and parts[-1].path)


def _is_text(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in TEXT_BLOCKS and isinstance(block.get("text"), str)


def _last_paragraph(text: str) -> int:
    """Where it starts, with the line ends before it. A closing tag makes one paragraph of its whole element."""
    tag = _CLOSING_TAG.search(text[-128:])
    start = text.rfind(f"<{tag[1]}") if tag else text.rstrip().rfind("\n\n") + 2
    if start < 2:
        return 0
    return start - next(size for size in (2, 1, 0) if text.endswith("\n" * size, 0, start))


def split_after_ephemeral(provider: Provider, shown: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """Rounds of read-back follow the note, where the model first saw them."""
    for end in range(len(shown), 0, -1):
        if ephemeral.taken_from(provider, [message := jsontext.decode(shown[end - 1])]).get(0) is not message:
            return shown[:end], shown[end:]
    return shown, []


def without_ephemeral(provider: Provider, shown: list[bytes]) -> list[bytes]:
    """The meter made room for the note under a heading of its own. The provider gets the caller's words."""
    return [*shown[:-1], *map(jsontext.encode, ephemeral.taken_from(provider, [jsontext.decode(shown[-1])]).values())]
