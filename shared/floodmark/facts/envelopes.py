"""What a tool's result says, taken out of the encodings that it came in."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from floodmark.facts.reading import JSON_READER, read_json, read_json_lines

_LONGEST_LITERAL_CHARS = 200_000
_MOST_ENVELOPES = 4
# An MCP result as Python prints it, perhaps cut short.
_PRINTED = re.compile(r"""TextContent\(type='text', text=(['"])((?:(?!\1)[^\\\n]|\\[^xuU\n]|\\[xuU][0-9a-f]{2})*+)""")
_PRINTED_START = re.compile(r"(?:\w+=\S+ )?(?:content=)?\[?TextContent\(")
_PRINTED_FAILURE = re.compile(r"\bis_?[eE]rror=True\W*$")
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_PYTHON_START = re.compile(r"\s*(?:\[\s*)?\{\s*'")
_ENVELOPE_KEYS = {"_meta", "meta", "content", "isError", "is_error", "structuredContent"}


def opened(text: str) -> tuple[str, bool]:
    """The text inside any MCP envelopes, and whether one of them flags an error."""
    has_failed = False
    for _ in range(_MOST_ENVELOPES):
        if _PRINTED_START.match(text):
            has_failed |= bool(_PRINTED_FAILURE.search(text[-40:]))
            texts = [_literal(f"{quote}{body}{quote}") or body for quote, body in _PRINTED.findall(text)]
        elif (
            '"content"' in text[:60] and isinstance(value := structured(text), dict) and value.keys() <= _ENVELOPE_KEYS
        ):
            has_failed |= True in (value.get("isError"), value.get("is_error"))
            blocks = value.get("content") if isinstance(value.get("content"), list) else []
            texts = [block.get("text") if isinstance(block, dict) else None for block in blocks or ()]
        else:
            break
        if not texts or not all(isinstance(each, str) for each in texts):
            break
        text = "\n".join(texts)
    return text, has_failed


def structured(text: str) -> Any:
    """The object or array that the text holds, even cut short or as Python prints it; otherwise the text."""
    if (value := read_json(text) or read_json_lines(text)) is not None:
        return value
    if _JSON_START.match(text):
        with suppress(ValueError):
            value = from_json(text, allow_partial="trailing-strings")
            # Prose after a whole object would be lost.
            return value if value and not _is_followed(text) else text
    return (_literal(text) if _PYTHON_START.match(text) else None) or text


def _is_followed(text: str) -> bool:
    try:
        JSON_READER.raw_decode(text.lstrip())
    except (ValueError, RecursionError):
        return False
    return True


def _literal(text: str) -> Any:
    if len(text) <= _LONGEST_LITERAL_CHARS:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(text.strip())
    return None
