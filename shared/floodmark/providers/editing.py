"""Changes to a message that keep it valid for its provider."""

from collections.abc import Mapping
from typing import Any

from floodmark.jsontext import Json, decode, well_formed
from floodmark.providers.parts import SIGNED_FIELDS, TEXT_BLOCKS, Part, parts_of
from floodmark.providers.sealed import MARKER_KEYS
from floodmark.wire import Format

THINKING_LEFT_OUT = "[Thinking left out.]"
_REMOVED = object()


def _text_block(format: Format, text: str) -> Json:
    return {"type": "input_text" if format == "responses" else "text", "text": text}


def with_note(format: Format, message: Json, note: str) -> Json:
    """The note goes last: Anthropic wants tool results first."""
    content = message["content"]
    if isinstance(content, str):
        return message | {"content": f"{content}\n\n{note}"}
    return message | {"content": [*content, _text_block(format, note)]}


def rewrite(format: Format, message: Json, faces: Mapping[int, str | None]) -> Json:
    """A copy with the parts at these positions replaced by text. None removes a thinking block."""
    copy: Json = well_formed(message)
    parts = parts_of(copy)
    # In order, so that a result's text is replaced before its images become text too.
    for position in sorted(faces):
        _replace(format, copy, parts[position], faces[position])
    _sweep(copy)
    if copy.get("content") == []:
        copy["content"] = [_text_block(format, THINKING_LEFT_OUT)]
    return copy


def _replace(format: Format, message: Json, part: Part, text: str | None) -> None:
    if part.path is None:
        raise ValueError(f"a {part.kind} part of this message cannot be replaced")
    holder: Any = message
    for key in part.path[:-1]:
        holder = holder[key]
    key = part.path[-1]
    if text is None and key in SIGNED_FIELDS:
        for field in (*SIGNED_FIELDS, "reasoning"):
            message.pop(field, None)
        if not (message.get("content") or message.get("tool_calls")):
            message["content"] = []
    elif text is None:
        holder[key] = _REMOVED
    elif part.kind == "opaque" and isinstance(holder[key], dict) and holder[key].get("type") == "search_result":
        # It keeps its type, since citations name search results by their number.
        holder[key]["content"] = [_text_block(format, text)]
    elif part.kind in ("media", "opaque"):
        holder[key] = _text_block(format, text) | _markers_of([holder[key]])
    elif part.kind == "result" and isinstance(holder[key], list):
        blocks = holder[key]
        texts = [i for i, block in enumerate(blocks) if isinstance(block, dict) and block.get("type") in TEXT_BLOCKS]
        shortened = _text_block(format, text) | _markers_of([blocks[position] for position in texts])
        for position in texts:
            blocks[position] = shortened if position == texts[0] else _REMOVED
    elif part.kind == "call" and not isinstance(holder[key], str):
        holder[key] = well_formed(decode(text))
    else:
        holder[key] = text
        if key == "text":
            _forget_spans(holder)


def _markers_of(blocks: list[Any]) -> Json:
    """The last of each kind, for the block that stands in for these."""
    return {key: block[key] for block in blocks if isinstance(block, dict) for key in MARKER_KEYS if block.get(key)}


def _forget_spans(block: Json) -> None:
    """These describe the text that was there, some of them by position. Responses requires `annotations`."""
    block.pop("citations", None)
    block.update({field: [] for field in ("annotations", "logprobs") if block.get(field)})


def _sweep(node: Json) -> None:
    for field in ("content", "output"):
        if isinstance(node.get(field), list):
            node[field] = [block for block in node[field] if block is not _REMOVED]
            for block in node[field]:
                if isinstance(block, dict):
                    _sweep(block)
