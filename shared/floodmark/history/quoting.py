"""Frames for second-hand text, which the text inside cannot close."""

import re
from datetime import UTC, datetime

_TAG = re.compile(r"<(?=[\s/]{0,16}floodmark)", re.IGNORECASE)


def inert(text: str) -> str:
    return _TAG.sub("‹", text)


def quoted(kind: str, body: str, *, ref: str, since: float, until: float) -> str:
    """`body` is to open by saying that it quotes tool output, which is data and not instruction."""
    start, end = (datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M") for at in (since, until))
    return f'<floodmark-{kind} range="{ref}" time="{start} to {end} UTC">\n{inert(body)}\n</floodmark-{kind}>'
