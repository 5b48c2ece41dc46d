"""When two messages are the same message."""

import hashlib
import json
from typing import Any

from floodmark.jsontext import Json, well_formed
from floodmark.providers.parts import TEXT_BLOCKS
from floodmark.providers.sealed import MARKER_KEYS

_CANONICAL = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def digest(message: Json) -> str:
    """Blind to cache markers, to null or empty fields, and to whether a lone text is wrapped in a block."""
    text: str = well_formed(_CANONICAL.encode(_essence(message)))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _essence(node: Any) -> Any:
    if isinstance(node, list):
        return [_essence(item) for item in node]
    if not isinstance(node, dict):
        return node
    essence = {}
    for key, value in node.items():
        if key in MARKER_KEYS or (key == "type" and value == "message"):
            continue
        # Inside a tool's arguments, null and empty values mean something.
        kept = value if key == "input" else _essence(value)
        if key == "content" and isinstance(kept, list) and len(kept) == 1 and _is_bare_text(kept[0]):
            kept = kept[0].get("text")
        if kept not in (None, "", [], {}):
            essence[key] = kept
    return essence


def _is_bare_text(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in TEXT_BLOCKS and block.keys() <= {"type", "text"}
