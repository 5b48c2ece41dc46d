"""Finds the user's words beside an observation, only in places where the tool's own text cannot stand."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from floodmark_meter.step.authority.envelopes import NAMES_USER, Form, end_of_status, opening_of

Span = tuple[int, int]

_EDGE_CHARACTERS = 200
_LONGEST_REMARK_CHARACTERS = 8000
_ANNOUNCED = r"The user [^\n<]{1,200}:\s{1,4}<(feedback|user_message|answer)>"
_AFTER_LABEL = re.compile(rf"\[[^\n]{{1,300}}\] \w+:\s+{_ANNOUNCED}")
_AT_THE_END = re.compile(rf"\n{_ANNOUNCED}")
_OWN_BLOCK = re.compile(
    r"\s*(?:The user \w+ed\b|\W{0,3}(?:user|human|feedback|用户)[\w ]{0,20}[:：>\]]|New task:)", re.I
)
_USER_KEY = re.compile(r"(?:user|human)_(?:message|input|intervention|feedback|reply|note|comment)|feedback")
_DECISION = re.compile(r'\{\s*"status": ?"(?:denied|approved)"')
_TAG = re.compile(r"\s*<([\w-]{1,40})[ >]")
_NUDGE = re.compile(
    r"\W*(?:(?:please|now)\W+)*(?:continue|proceed|based on|given|what|decide|respond|answer|provide|analy[sz]e|if you"
    r"|use (?:this|these|the (?:above|result|tool))|you have \d|请?(?:继续|根据|基于)"
    r"|[^.。!?\n]*(?:final answer|next (?:step|action)|another tool|tool call))"
    r"[^.。!?\n]*\W*",
    re.IGNORECASE,
)


def remark_in(texts: Sequence[str], *, is_outside_text: bool) -> Span | None:
    """Where they are in the texts, joined by blank lines. `is_outside_text` if the result may be anyone's writing."""
    text = "\n\n".join(texts)
    # Under a label, a closing line may be the page's. Above a closing line, so may anything else.
    if opening_of(text).form is Form.NONE and not _TAG.match(text) and (end := end_of_status(text)):
        return _outside(text, end)
    if (end := _end_of_envelope(text)) is not None:
        return _outside(text, end) or _in_own_key(text, end)
    start, has_result = 0, False
    for block in texts:
        if found := _AFTER_LABEL.match(text, start):
            return _up_to_closing(text, found)
        if has_result and _OWN_BLOCK.match(block[:_EDGE_CHARACTERS]):
            return start, start + len(block)
        # A label in a block of its own is followed by the result.
        has_result = not (len(block) < _EDGE_CHARACTERS and block.rstrip().endswith((":", "：")))
        start += len(block) + 2
    if is_outside_text or not text.startswith("["):
        return None
    found = _AT_THE_END.search(text, max(len(text) - _LONGEST_REMARK_CHARACTERS, 0))
    span = _up_to_closing(text, found) if found else None
    return span if span and re.match(r"</\w+>\s*(?:<|\Z)", text[span[1] :]) else None


def _up_to_closing(text: str, opening: re.Match[str]) -> Span | None:
    end = text.find(f"</{opening[1]}>", opening.end())
    return (opening.end(), end) if end > 0 else None


def _end_of_envelope(text: str) -> int | None:
    """The last closing tag counts, since a page may hold one too."""
    if opening_of(text).form < Form.LABELLED and not _DECISION.match(text):
        return None
    if tag := _TAG.match(text):
        names = [tag[1], "output", "stdout", "stderr"] if "code" in tag[1] else [tag[1]]
        ends = [at + len(name) + 3 for name in names if (at := text.rfind(f"</{name}>")) > 0]
        return max(ends) if ends else None
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder().raw_decode(text)[1] if text.startswith("{") else None
    return None


def _outside(text: str, end: int) -> Span | None:
    """What follows a closed envelope, unless it is more of the harness's."""
    rest = text[end:].strip()
    if rest.startswith(("<", "[", "{", "(")):
        last = rest.rpartition("\n")[2]
        if NAMES_USER.search(re.split(r"[>\]:]", rest[:_EDGE_CHARACTERS])[0]):
            return end, len(text)
        return (text.rindex(last), len(text)) if _USER_KEY.match(last, 2) and last.startswith('{"') else None
    return (end, len(text)) if rest and not _NUDGE.fullmatch(rest[:_EDGE_CHARACTERS]) else None


def _in_own_key(text: str, end: int) -> Span | None:
    if not text.startswith("{"):
        return None
    # In a tool's own JSON, such a key is the tool's.
    if opening_of(text).form is Form.MACHINE or _DECISION.match(text):
        for key, words in json.loads(text[:end]).items():
            if _USER_KEY.fullmatch(key) and words and isinstance(words, str):
                for written in (json.dumps(words), json.dumps(words, ensure_ascii=False)):
                    if (start := text.rfind(written)) > 0:
                        return start + 1, start + len(written) - 1
    return None
