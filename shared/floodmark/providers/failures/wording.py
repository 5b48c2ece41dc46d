"""The provider's own words in an error reply, without the parts of the request that it echoes."""

import re
from collections.abc import Iterator

from floodmark import jsontext

_MOST_CHARACTERS = 20_000
_DEEPEST = 12

# Fields that hold the request, or the model's output, and not the complaint.
_ECHO_NAMES = (
    "input inputs input_value prompt messages content contents text request request_body payload arguments "
    "value system tools flagged_input failed_generation headers"
)
_ECHO_FIELDS = frozenset(_ECHO_NAMES.split())
_ECHO_FIELD = _ECHO_NAMES.replace(" ", "|")
# A quotation that is cut short runs to the end.
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.|(?<=\w)'(?=\w))*+'?|“[^”]*+”?|「[^」]*+」?|`[^`]*+`?)"""
_ECHO = re.compile(
    # A field of a printed object, a quotation that is introduced as the caller's, or a dump of the request.
    rf"""\b(?:{_ECHO_FIELD})["']?\ ?[:=]\ ?\[?{_QUOTED}
       | (?:\b(?:value|got|received|found|near|string|variant|content|text|prompt)(?=[:\ ])
           | 内容|文本|输入)[:：]?\ ?{_QUOTED}
       | (?:\b(?:received|original|offending|flagged|failed)\ (?:messages?|prompt|input|content|request)
           | \nmessages | \b(?:prompt|input|request)\ was | 原始(?:请求|输入|内容))\ ?[:=：].*""",
    re.VERBOSE | re.DOTALL,
)
_UNICODE_ESCAPE = re.compile(r"\\+u([0-9a-f]{4})")
_THOUSANDS = re.compile(r"(?<![\d,\[])\d{1,3}(?:,\d{3}){1,4}(?!\d)")


def complaint(body: object) -> str:
    """Lower-case text, a field to a line, with figures as plain digits."""
    lines: list[str] = []
    room = _MOST_CHARACTERS
    for line in _lines(body, "", 0):
        lines.append(_plain(line[:room]))
        if (room := room - len(line) - 1) <= 0:
            break
    return "\n".join(lines)


def _lines(value: object, name: str, depth: int) -> Iterator[str]:
    if depth > _DEEPEST:
        return
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in _ECHO_FIELDS:
                yield from _lines(item, str(key), depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, name, depth + 1)
    elif isinstance(value, str):
        # Gateways and SDKs wrap the reply that they got in a message of their own.
        start, end = value.find("{"), value.rfind("}") + 1
        try:
            wrapped = jsontext.decode(value[start:end]) if 0 <= start < end else None
        except (ValueError, RecursionError):
            wrapped = None
        if wrapped is None:
            yield value
        else:
            yield value[:start]
            yield from _lines(wrapped, name, depth + 1)
            yield value[end:]
    elif isinstance(value, int) and abs(value) < 10**12:
        yield f"{name}: {value}"


def _plain(line: str) -> str:
    line = _UNICODE_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), line.lower())
    line = _ECHO.sub(" ", line).replace("&gt;", ">").replace("&lt;", "<")
    line = _THOUSANDS.sub(lambda figure: figure[0].replace(",", ""), line)
    return " ".join(re.sub(r"""[`'"*\\]""", "", line).split())
