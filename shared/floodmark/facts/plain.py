"""Tool output and arguments written out for a reader: every key and value, without envelopes or escapes."""

import re
from collections.abc import Iterator
from typing import Any

from floodmark.facts.envelopes import opened, structured
from floodmark.facts.reading import REACH_CHARS, read_json, unescape, without_colour

_LINE_CHARS, _MOST_DEPTH = 240, 24
_ESCAPE = re.compile(r'\\["nu]')
# A string that a YAML writer has quoted and folded.
_FOLDED = re.compile(r'^( *+)([\w-]++): ("(?:[^"\\\n]|\\.)*+\\\n(?:[^"\\]|\\[\s\S])*+")$', re.MULTILINE)
_FOLD = re.compile(r"\\\n +(?:\\(?= ))?")
_WORD = re.compile(r"\w+")
_CONSTANTS = {True: "true", False: "false", None: "null"}


def is_laid_out(text: str) -> bool:
    """It reads well as it stands, like a file that may be quoted in an edit."""
    return "\n" in text.strip() and not _ESCAPE.search(text) and opened(text)[0] == text


def plain(text: str) -> str:
    """Records come as `key=value`, one to a line, and what they contain is indented below them."""
    if len(text) > REACH_CHARS:
        return text
    text, has_failed = opened(text)
    value = _value_of(text)
    if isinstance(value, str):
        # In text with lines of its own, a backslash is meant.
        has_lines = "\n" in value.strip() or len(value) < _LINE_CHARS
        text = _FOLDED.sub(_unfolded, value) if has_lines else unescape(value)
    else:
        text = "\n".join(_lines(value, 0))
    return without_colour(f"[failed] {text}" if has_failed else text)


def _unfolded(field: re.Match[str]) -> str:
    margin, key, quoted = field.groups()
    if not (text := read_json(_FOLD.sub("", quoted))):
        return field[0]
    return "\n".join([f"{margin}{key}:", *(f"{margin}  {line}" for line in text.split("\n") if line.strip())])


def _value_of(text: str) -> Any:
    if (value := read_json(text)) is not None:
        return value
    if isinstance(value := structured(text), str):
        return value
    # Broken JSON is read only up to the break.
    ending, read = _WORD.findall(unescape(text[-_LINE_CHARS:]))[1:-1], str(value)
    return value if all(word in read or word in _CONSTANTS.values() for word in ending) else text


def _unnested(value: Any) -> Any:
    is_nested = isinstance(value, str) and value.lstrip().startswith(("{", "["))
    return (read_json(value) or value) if is_nested else value


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    pairs = ((f"{key}=", each) for key, each in value.items()) if isinstance(value, dict) else (("", v) for v in value)
    return ((key, _unnested(each)) for key, each in pairs)


def _inline(value: Any, room: int) -> str | None:
    """None if it takes more than one line of this length."""
    if room < 0:
        return None
    if isinstance(value, dict | list | tuple):
        parts = []
        for key, each in _fields(value):
            if (part := _inline(each, room - len(key) - 4)) is None:
                return None
            parts.append(key + part)
            room -= len(parts[-1]) + 2
        return ("{{{}}}" if isinstance(value, dict) else "[{}]").format(", ".join(parts))
    text = _CONSTANTS[value] if value is None or isinstance(value, bool) else str(value)
    if len(text) > room or "\n" in text:
        return None
    return f'"{text}"' if ", " in text or text != text.strip() or not text else text


def _lines(value: Any, depth: int) -> Iterator[str]:
    if not isinstance(value, dict | list | tuple) or depth > _MOST_DEPTH:
        yield from str(value).split("\n")
        return
    run = ""
    for key, each in _fields(value):
        text, is_record = _inline(each, _LINE_CHARS), not key and isinstance(each, dict)
        if run and (text is None or is_record or len(run) + len(key + text) > _LINE_CHARS):
            yield run
            run = ""
        if text is not None and not is_record:
            run += f"{', ' if run else ''}{key}{text}"
        elif text is not None:
            yield f"- {text[1:-1]}"
        else:
            lines = _lines(each, depth + 1)
            is_text = isinstance(each, str)
            yield f"{key or '- '}{next(lines) if not key or (is_text and chr(10) not in each) else ''}"
            # A file or a command at the top level keeps its own indentation.
            yield from lines if is_text and not depth else (f"  {line}" for line in lines)
    if run or not value:
        yield run or str(value)
