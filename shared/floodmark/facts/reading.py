"""Small ways of reading raw tool output, shared by the fact finders and the clamps."""

import json
import re
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;]*+[A-Za-z]")
_ESCAPE = re.compile(r"""\\++(u[0-9a-fA-F]{4}|[nrt"'])""")
_ESCAPED = {"n": "\n", "r": "", "t": "\t", '"': '"', "'": "'"}
_SAMPLE_CHARS = 3000
# Close reading stops here, far past any window, so that no result takes more than seconds.
REACH_CHARS = 4_000_000
_REACH_LINES = 200_000
_MOST_JSON_VALUES = 2_000_000
LINE_NUMBER = r"[ ]{0,8}\d{1,7}(?:→|\t|[:|] ?)"
LISTING_NUMBER = re.compile(r"^ *(\d{1,9})(?:→|\t)", re.MULTILINE)
"""As a tool that reads files prints it."""
_CODE_LINE = re.compile(
    rf"""^(?:{LINE_NUMBER})?[-+]?[ \t]*+
    (?:(?:def|class|import|return|const|let|var|function|export|func|fn|package
        |public|private|raise|elif|\#include)\b[ ]
      |from[ ][\w.]+[ ]import|</?[a-z]\w*[ >]|[\w.]++[ ][-+:]?=[ ](?![-\d.]++[ ]?\w*\r?$)
        |(?:if|for|while|with)[ ].*:\r?$
      |[\w.]++\(.*\)\r?$|.*(?:[^;\n];|\)[ ]?\{{)\r?$)""",
    re.VERBOSE | re.MULTILINE,
)


class Numeral(str):
    """A JSON number as it was written, so that no digit is lost or added."""

    __slots__ = ()


JSON_READER = json.JSONDecoder(parse_float=Numeral, parse_int=Numeral, parse_constant=Numeral, strict=False)


def within_reach(text: str) -> str:
    """As much of the start as is read closely, in whole lines."""
    start = text[:REACH_CHARS]
    if start.count("\n") > _REACH_LINES:
        return start[: -len(start.split("\n", _REACH_LINES)[-1]) - 1]
    return text if len(text) <= REACH_CHARS else start.rpartition("\n")[0] or start


def is_vast_json(text: str) -> bool:
    """It opens as JSON, and has too many values to be read as such."""
    if len(text) <= _MOST_JSON_VALUES or not text.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return False
    return text.count(",") + text.count("[") > _MOST_JSON_VALUES


def read_json(text: str) -> Any:
    """The object, array or string that the text holds, or None."""
    body = text.lstrip("\ufeff \t\r\n")
    if not body.startswith(("{", "[", '"')) or is_vast_json(body):
        return None
    try:
        return JSON_READER.decode(body)
    except (ValueError, RecursionError):
        return None


def read_json_lines(text: str) -> list[Any] | None:
    """The records of a JSON Lines text, or None."""
    if not text.lstrip("\ufeff \t\r\n").startswith(("{", "[")) or text.count("\n") > _MOST_JSON_VALUES:
        return None
    records = read_json("[" + ",".join(filter(str.strip, text.lstrip("\ufeff").split("\n"))) + "]")
    return records if records and len(records) > 1 else None


def is_code(text: str) -> bool:
    """Judged from the start, the middle and the end."""
    if len(text) > 3 * _SAMPLE_CHARS:
        middle = len(text) // 2
        text = "\n".join((text[:_SAMPLE_CHARS], text[middle : middle + _SAMPLE_CHARS], text[-_SAMPLE_CHARS:]))
    return len(_CODE_LINE.findall(text)) > max(1, text.count("\n") / 7)


def shape(text: str) -> bytes:
    """What stays the same when a line is repeated with other numbers."""
    return text.encode("utf-8", "surrogatepass").translate(None, b"0123456789")


def shorten(text: str, max_chars: int) -> str:
    """One line of at most `max_chars`."""
    line = " ".join(text[: 8 * max_chars].split())
    return line if len(line) <= max_chars else line[: max_chars - 1] + "…"


def unescape(text: str) -> str:
    """Text that was quoted as a string, however many times over, made readable. Other text is left alone."""
    if '\\"' not in text and "\\u" not in text and text.count("\\n") <= 3 + text.count("\n"):
        return text
    plain = _ESCAPE.sub(lambda match: _ESCAPED[match[1]] if len(match[1]) == 1 else chr(int(match[1][1:], 16)), text)
    # An emoji is escaped as two halves.
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if "\\u" in text else plain


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text
