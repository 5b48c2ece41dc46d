"""A message's searchable text, cut into passages. Stored indexes point into both, so neither may change lightly."""

import json
import re

from floodmark.jsontext import Json, well_formed
from floodmark.providers import PROVIDERS
from floodmark.recall_tool import READ_BACK_HEADER, RECALL_TOOL
from floodmark.wire import Format

# About 130 tokens in any script, which is what a small embedding model reads.
PASSAGE_BYTES = 600

_OPENING_CHARACTERS = 300
_BREAKS = (("\n\n",), ("\n", "\\n"), (". ", "。", "? ", "？", "! ", "！"), ("; ", "；", ", ", "，"), (" ", ","))
_ESCAPED_LETTERS = re.compile(r"(?<!\\)(?:\\u(?!00[0-9])[0-9a-fA-F]{4})+")


def searchable(format: Format, message: Json) -> str:
    """Without thinking, and without the agent's own recalls, which would be found in place of their sources."""
    lines = []
    for part in PROVIDERS[format].parts(message):
        if part.kind == "call":
            lines += [f"{part.tool}({part.text})"] if part.tool != RECALL_TOOL else []
        elif part.text and part.kind not in ("thinking", "reasoning") and not _is_recalled(part.text):
            lines.append(part.text)
    text = "\n".join(lines)
    if "\\u" in text:
        # Most JSON writers escape Chinese.
        text = _ESCAPED_LETTERS.sub(lambda run: str(json.loads(f'"{run[0]}"')), text)
    return str(well_formed(text))


def spans_of(text: str) -> list[tuple[int, int]]:
    """Half-open ranges that cover the text, cut at the strongest break in each one's second half."""
    spans, start = [], 0
    while start < len(text):
        window = text[start : start + PASSAGE_BYTES]
        if not window.isascii():
            window = window.encode()[:PASSAGE_BYTES].decode(errors="ignore")
        end = start + len(window)
        if end < len(text):
            end = start + _last_break(window)
        spans.append((start, end))
        start = end
    return spans


def _is_recalled(text: str) -> bool:
    return text.startswith(READ_BACK_HEADER) or "\n<floodmark-recalled " in text[:_OPENING_CHARACTERS]


def _last_break(window: str) -> int:
    for marks in _BREAKS:
        if ends := [at + len(mark) for mark in marks if (at := window.rfind(mark, len(window) // 2)) >= 0]:
            return max(ends)
    return len(window)
