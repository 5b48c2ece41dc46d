"""Picks the short form that suits a result, and fits it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

from floodmark.facts.reading import is_vast_json, read_json, read_json_lines
from floodmark_meter.clamp.document import Document
from floodmark_meter.clamp.excerpt import Excerpt
from floodmark_meter.clamp.fitting import Count, fit
from floodmark_meter.clamp.notice import Notice
from floodmark_meter.clamp.table import read_table
from floodmark_meter.clamp.telling import line_kind

Kind = Literal["auto", "text", "json", "table", "code", "log"]


def shorten_result(
    text: str,
    *,
    max_tokens: int,
    count: Count,
    ref: str,
    kind: Kind = "auto",
    fields: Sequence[str] = (),
    tokens: int | None = None,
    hint: str = "",
) -> str:
    """The most telling part of `text` within `max_tokens` (40 or more), with a notice that names `ref`.

    `fields` are the JSON keys (plain or dotted) or table columns to keep. `tokens` is the text's count, if known.
    `hint` is a sentence on how to read the original back.
    """
    notice = Notice(ref, hint, tokens, max_tokens, count)
    for render in _renderings(text, kind, fields, notice):
        if shown := fit(render, max_tokens=max_tokens, count=count, whole_chars=8 * len(text) + 200):
            return shown
    return ref


def _renderings(text: str, kind: Kind, fields: Sequence[str], notice: Notice) -> Iterator[Callable[[int], str]]:
    """The best first; a later one is needed only where the bare frame of an earlier one is too large."""
    if kind in ("auto", "json", "table"):
        value = read_json(text)
        records = read_json_lines(text) if value is None else None
        if value is not None or records or kind == "json" or is_vast_json(text):
            document = Document(records or (text if value is None else value), fields)
            for wording in (notice.wording(document.description), notice.briefest):
                yield partial(document.render_with_notice, wording, as_lines=bool(records))
    if kind in ("auto", "table") and (table := read_table(text, fields)):
        render = partial(table.render, notice.wording(table.description))
        # A header that takes nearly all the room would leave no rows to see.
        if len(bare := render(0)) < 16 * notice.max_tokens and notice.count(bare) < 0.85 * notice.max_tokens:
            yield render
    excerpt = Excerpt(text, kind if kind == "text" or kind == "code" or kind == "log" else line_kind(text))
    lines = text.count("\n") + (not text.endswith("\n"))
    description = f"{lines:,} lines" if lines > 3 else f"{len(text):,} characters"
    for wording in (notice.wording(description), notice.briefest):
        yield partial(_framed, excerpt, wording)


def _framed(excerpt: Excerpt, wording: str, size: int) -> str:
    return f"[{wording}]\n{excerpt.render(size)}"
