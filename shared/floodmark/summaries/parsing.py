"""Reads a model's answer as lines, however it has dressed them."""

import re

from floodmark.history import SummaryLine

NO_SEQ = -1

_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_REF = r"fm[:：] ?(\d{1,12})(?:(?:[-–~]|, ?(?=\d+[ ,:\])]))\d{1,12})*"
_OPENING = re.compile(
    rf"(?i)(?:[\s!！•>]|[-*+–—:：|](?=\s)|\d{{1,3}}(?:[.)]\s|、)|[\[(`]?{_REF}(?:[\])`,:：/]|-(?=fm))*)*+"
)
_ANY_REF = re.compile(rf"(?i){_REF}")
_CLOSING_REF = re.compile(rf"(?i) ?[\[(（]{_REF}[\])）](?=[.。]?$)")
_BOLD = re.compile(r"(?<![\w/*])\*\*(?=[^\s/*])([^*]+)\*\*")
_HEADING = re.compile(r"#+ .*|\*\*[^*]*\*\*|```.*|</?[\w-]+>|.*[:：]\**")
_NOTHING = re.compile(r"(?i)(?:\w+[:：])?\W*(?:none|n/a|nothing|无|暂无|没有)?\W*")


def lines_of(answer: str) -> list[SummaryLine]:
    """A line that names no message has `NO_SEQ`. Prose with no list in it is an error or a refusal, and gives none."""
    rows = [row.strip() for row in _THINKING.sub("", answer).splitlines()]
    rows = [_BOLD.sub(r"\1", row) for row in rows if _ANY_REF.search(row) or not _HEADING.fullmatch(row)]
    read = [(row, text) for row in rows if not _NOTHING.fullmatch(text := _OPENING.sub("", row, count=1))]
    listed = [(row, text) for row, text in read if row != text or _ANY_REF.search(row)]
    # Around a list, the rest is a preface or a farewell.
    chosen = listed if 2 * len(listed) >= len(read) or len(read) == 1 else read
    return [_line(row, text) for row, text in chosen]


def _line(row: str, text: str) -> SummaryLine:
    ref = _ANY_REF.search(row)
    is_vital = bool(re.search("[!！]", row.removesuffix(text)))
    return SummaryLine(seq=int(ref[1]) if ref else NO_SEQ, text=_CLOSING_REF.sub("", text), vital=is_vital)
