"""A text as statements that can each stand alone: sentences, lines, and fields with their keys."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from floodmark.facts.envelopes import structured
from floodmark.facts.reading import LISTING_NUMBER, unescape, without_colour
from floodmark.jsontext import well_formed

# In UTF-8 bytes, so that Chinese gets about as many tokens as English.
_SHORTEST, _LONGEST = 50, 400
_INLINE, _RECORD = 110, 170
_READ_START_CHARS, _READ_END_CHARS = 48_000, 12_000
_MOST_STATEMENTS, _MOST_DEPTH = 600, 12
_CARRIERS = frozenset({"content", "text", "result", "results", "data", "output", "structuredContent"})
_NAMING, _NAMING_FIELDS = ("name", "number", "id", "title", "symbol", "path", "source"), 20
_CONTINUED = re.compile(r"\\\n *+\\?")
_WRAPPED = re.compile(r"\n(?:(?<=[^\n]{50}[a-z,]\n)|(?<=[^\n]{50}[a-z,] \n))[ \t]{0,4}(?=[a-z(][a-z]*+[ ,.])")
_LAYOUT = re.compile(r"(?<!\S)([=\-_#*─━~])\1{3,}(?!\S)|^#{2,6} |^[*•] ")
_MAY_BE_LAYOUT = re.compile(r"[#*•─━~]|====|----|____")
_EMPHASIS = re.compile(r"(?<![\w/*(])\*\*(?=[\w`\[])([^*\n]{1,120})(?<![\s,])\*\*(?![a-zA-Z0-9/*])")
_SENTENCE_END = re.compile(r"(?<=[^\s\dA-Z.][.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.) +(?=[^a-z])|(?<=[。！？])")
_CLAUSE = re.compile(r".{60,200}?[,;，；]\s*|.{100,200}\s|.{1,200}")
_TABLE_RULE = re.compile(r"[ |:+-]*---[ |:+-]*")
_WORD = re.compile(r"\w")
_CELL = re.compile(r"[^\W\d][\w ()%/.-]{0,40}")


class Said(NamedTuple):
    label: str
    """What it belongs to: a record, a key or a table's header."""
    text: str
    is_field: bool = False


def statements_of(text: str) -> list[Said]:
    """In order, each once. Of a very long text, those of its start and its end."""
    # An empty list is an answer too.
    found = [*islice(_of_value(text, "", -1), _MOST_STATEMENTS)] or [Said("", text[:_SHORTEST])] * bool(text.strip())
    return list(dict.fromkeys(Said(well_formed(each.label), well_formed(each.text), each.is_field) for each in found))


def sentences_of(text: str) -> Iterator[str]:
    """Exact parts of the text."""
    for line in text.splitlines():
        for sentence in _SENTENCE_END.split(line):
            pieces = _CLAUSE.findall(sentence) if _size(sentence) > _LONGEST else [sentence]
            yield from filter(None, map(str.strip, pieces))


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "replace"))


def _of_text(text: str, label: str) -> Iterator[Said]:
    if len(text) > _READ_START_CHARS + _READ_END_CHARS:
        text = f"{text[:_READ_START_CHARS]}\n{text[-_READ_END_CHARS:]}"
    text = _WRAPPED.sub(" ", LISTING_NUMBER.sub("", without_colour(unescape(_CONTINUED.sub("", text)))))
    lines, run, header = text.splitlines(), list[str](), ""
    for at, raw in enumerate(lines):
        line = " ".join(raw.split())
        line = _LAYOUT.sub("", _EMPHASIS.sub(r"\1", line)).strip() if _MAY_BE_LAYOUT.search(line) else line
        if not _WORD.search(line):
            continue
        if header and raw.count(mark := "|" if "|" in header else ",") >= header.count(mark):
            yield Said(header, line.replace(" | ", "|").strip("| ")[:_LONGEST])
        elif header := _header(raw, lines[at + 1 : at + 3]):
            yield from (Said(label, each) for each in _packed(run, " | "))
            run = []
        else:
            run += [line] if _size(line) <= _INLINE else sentences_of(line)
    pieces = _packed(run, " | ")
    if len(pieces) > (half := _MOST_STATEMENTS // 2):
        pieces[half * 3 // 4 : -half // 4] = []
    yield from (Said(label, each) for each in pieces)


def _header(line: str, following: list[str]) -> str:
    """The line as a table's header, if it is one."""
    if "|" in line and following and _TABLE_RULE.fullmatch(following[0]):
        return "|".join(cell.strip() for cell in line.strip("| ").split("|"))[:_LONGEST]
    is_csv = "," in line and ", " not in line and len(following) == 2 and all(map(_CELL.fullmatch, line.split(",")))
    return line[:_LONGEST] if is_csv and all(row.count(",") >= line.count(",") for row in following) else ""


def _packed(pieces: Iterable[str], joint: str) -> list[str]:
    """A piece too short to stand alone, or one that announces the next, is joined to it."""
    packed: list[str] = []
    for piece in pieces:
        last = packed[-1] if packed else ""
        is_open = last.endswith((":", "："))
        if last and (is_open or _size(last) < _SHORTEST) and _size(last) + _size(piece) <= _LONGEST:
            packed[-1] += f"{' ' if is_open or last.endswith(('.', '!', '?', '。')) else joint}{piece}"
        else:
            packed.append(piece)
    return packed


def _fields(record: dict[Any, Any]) -> list[tuple[str, Any]]:
    """Without what says nothing."""
    return [
        (str(key), value)
        for key, value in record.items()
        if (value not in (None, "", [], {}) or (value == [] and len(record) <= 4))
        and (key, value) not in (("type", "text"), ("isError", False))
    ]


def _inline(value: Any, room: int) -> str | None:
    """None if it does not fit."""
    if room < 0:
        return None
    if isinstance(value, dict | list | tuple):
        parts = []
        for key, each in _fields(value) if isinstance(value, dict) else (("", each) for each in value):
            if (part := _inline(each, room - len(key) - 8)) is None:
                return None
            parts.append(f"{key}={part}" if key else part)
            room -= _size(parts[-1]) + 2
        return ("{{{}}}" if isinstance(value, dict) else "[{}]").format(", ".join(parts))
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if len(text) <= room and "\n" not in text and not text.startswith(('{"', '[{"')) else None


def _of_value(value: Any, label: str, depth: int) -> Iterator[Said]:
    if depth > _MOST_DEPTH:
        return
    if isinstance(value, str):
        inner = structured(value)
        yield from _of_text(value, label) if inner == value else _of_value(inner, label, depth + 1)
        return
    if not isinstance(value, dict | list | tuple):
        yield Said(label, str(value))
        return
    fields = _fields(value) if isinstance(value, dict) else [("", each) for each in _distinct(value[:_MOST_STATEMENTS])]
    if name := _name_of(fields) if isinstance(value, dict) and depth > 0 and "=" not in label else "":
        label, fields = name, [(key, each) for key, each in fields if f"{key}={each}" != name]
    run: list[str] = []
    for key, each in fields:
        if (text := _inline(each, _INLINE if key else _RECORD)) is not None:
            if not key and isinstance(each, dict):
                yield Said(label, text, True)
            else:
                run.append(text if not key or key in _CARRIERS else f"{key}={text}")
        else:
            yield from (Said(label, text, True) for text in _packed(run, ", "))
            run, owner = [], label if "=" in label or not key or key in _CARRIERS else ""
            inner_label = owner if not key or key in _CARRIERS else f"{owner.partition(' › ')[0]} › {key}".lstrip(" ›")
            yield from _of_value(each, inner_label[:_RECORD], depth + 1)
    yield from (Said(label, text, True) for text in _packed(run, ", "))


def _distinct(records: Sequence[Any]) -> Sequence[Any]:
    """A field that is the same in all of many records is said once, before them."""
    if len(records) < 5 or not all(isinstance(each, dict) for each in records):
        return records
    same = {key: value for key, value in records[0].items() if all(each.get(key) == value for each in records)}
    rest = [{key: value for key, value in each.items() if key not in same} for each in records]
    return [{"all": same}, *rest] if _fields(same) and all(rest) else records


def _name_of(fields: list[tuple[str, Any]]) -> str:
    """The field that tells a record from its neighbours."""
    names = [
        f"{key}={value}"
        for ending in _NAMING
        for key, value in fields[:_NAMING_FIELDS]
        if key.lower().endswith(ending) and isinstance(value, str | int) and _inline(value, _SHORTEST)
    ]
    return min(names[:2], key=len) if names and len(fields) > 1 else ""
