"""Picks what a model is shown of the messages that its search found. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from floodmark_archiver.search.corpus import Corpus, Shelf
from floodmark_archiver.search.passages import spans_of
from floodmark_archiver.search.segments import Array, Text, segments_of
from floodmark_archiver.search.terms import query_terms

_EXCERPT_BYTES, _HEADING_CHARACTERS, _MOST_HEADINGS = 320, 140, 3
_LABEL_BYTES = 20
# An excerpt scores by its own words, by its message's rank, and for being the passage that the search found.
_RANK_SHARE, _PASSAGE_SHARE = 0.3, 0.3
_OPENING_GAIN, _NEIGHBOUR_SHARE, _SAME_MESSAGE_DISCOUNT = 1.15, 0.6, 0.9
_WEAKEST = 0.25
_LINE_NUMBER = re.compile(r"^ {0,8}\d{1,9}(?:→|\t)", re.MULTILINE)
_TABLE_RULE = re.compile(r"[ |:-]+")


class Candidate(NamedTuple):
    text: str
    title: str = ""
    """The call that it answers, or a long one that it makes."""


class Lead(NamedTuple):
    """What a search says of a candidate."""

    strength: float
    """From 0 to 1."""
    passage: str = ""


class _Line(NamedTuple):
    text: str
    heading: int
    """The line that it stands under, by indentation or as a table's row; or -1."""


class _Excerpt(NamedTuple):
    candidate: int
    lines: range
    headings: list[int]
    text: str


def excerpts(
    candidates: Sequence[Candidate], leads: Mapping[str, Mapping[int, Lead]], shown: str, room_bytes: int
) -> dict[int, str]:
    """By candidate, best first. `leads` is by query, and the queries take turns. Nothing in `shown` is repeated."""
    lines = [_lines_of(each.text) for each in candidates]
    every = [excerpt for number, each in enumerate(lines) for excerpt in _cut_up(number, each)]
    texts = [
        "\n".join([candidates[each.candidate].title, *_headings(lines[each.candidate], each).values(), each.text])
        for each in every
    ]
    segments = list(segments_of(Text(number, 0, text) for number, text in enumerate(texts)))
    corpus, owners = Corpus([Shelf(segments, [(0, len(every))])]), np.array([each.candidate for each in every])
    orders = [_best_first(corpus, owners, query, found) for query, found in leads.items() if every]

    picked: dict[int, list[_Excerpt]] = {}
    # A call that fits in a title comes with its result.
    known = _squeezed("".join([shown, *(each.title for each in candidates)]))
    for number in dict.fromkeys(each for each in chain(*zip_longest(*orders)) if each is not None):
        excerpt, size = every[number], len(texts[number].encode()) + _LABEL_BYTES
        size -= len(candidates[excerpt.candidate].title.encode()) if excerpt.candidate in picked else 0
        # A short text, such as "ok" or a price, says something else under another heading.
        gist = excerpt.text if len(excerpt.text) > _HEADING_CHARACTERS else texts[number]
        if (size <= room_bytes or not picked) and _squeezed(gist) not in known:
            picked.setdefault(excerpt.candidate, []).append(excerpt)
            known += _squeezed(texts[number])
            room_bytes -= size
    return {number: _written(candidates[number], lines[number], some) for number, some in picked.items()}


def _squeezed(text: str) -> str:
    return "".join(_LINE_NUMBER.sub("", text).split())


def _best_first(corpus: Corpus, owners: Array, query: str, leads: Mapping[int, Lead]) -> list[int]:
    def match(text: str) -> Array:
        return corpus.match(query_terms(text)).message_scores

    words = match(query)
    scores = words / (words.max() or 1)
    for candidate, lead in leads.items():
        if len(own := np.flatnonzero(owners == candidate)):
            scores[own] += _RANK_SHARE * lead.strength * (words[own] > 0)
            if lead.passage:
                best = own[match(lead.passage)[own].argmax()]
                scores[best] += lead.strength * (_PASSAGE_SHARE + _RANK_SHARE * (words[best] == 0))
    for candidate in np.unique(owners):
        own = np.flatnonzero(owners == candidate)
        scores[own[0]] *= _OPENING_GAIN
        # What a match announces may come after the cut.
        scores[own[1:]] = np.maximum(scores[own[1:]], _NEIGHBOUR_SHARE * scores[own[:-1]])
        scores[own[np.argsort(-scores[own], kind="stable")]] *= _SAME_MESSAGE_DISCOUNT ** np.minimum(range(len(own)), 4)
    order = np.argsort(-scores, kind="stable")
    return [int(each) for each in order[scores[order] > _WEAKEST * scores.max()]]


def _lines_of(text: str) -> list[_Line]:
    """Without blank ones. A long line is cut at the ends of sentences."""
    lines: list[_Line] = []
    above: list[tuple[int, int]] = []
    table = (-1, (0, 0))
    for line in text.split("\n"):
        if not (words := (unnumbered := _LINE_NUMBER.sub("", line)).lstrip()) or _TABLE_RULE.fullmatch(line):
            continue
        if line.startswith("|"):
            line = "|".join(map(str.strip, line.split("|")))
        # An item belongs to the line above it even where it is not indented.
        depth = 2 * (len(unnumbered) - len(words)) + words.startswith("- ")
        while above and above[-1][0] >= depth:
            above.pop()
        columns = line.count("|"), 0 if ", " in line else line.count(",")
        if columns != table[1] or max(columns) < 2:
            table = len(lines), columns
        heading = table[0] if table[0] < len(lines) else above[-1][1] if above else -1
        above.append((depth, first := len(lines)))
        lines += [_Line(line[start:end].rstrip(), first if start else heading) for start, end in spans_of(line)]
    return lines


def _cut_up(candidate: int, lines: Sequence[_Line]) -> Iterator[_Excerpt]:
    sizes, start = [len(line.text.encode()) + 1 for line in lines], 0
    while start < len(lines):
        end, size = start + 1, sizes[start]
        # A line that announces the next stays with it.
        while end < len(lines) and (
            size + sizes[end] <= _EXCERPT_BYTES
            or (size < 2 * _EXCERPT_BYTES and lines[end - 1].text.endswith((":", "：", "=")))
        ):
            size, end = size + sizes[end], end + 1
        headings: list[int] = []
        heading = lines[start].heading
        while heading >= 0 and len(headings) < _MOST_HEADINGS:
            headings.append(heading)
            heading = lines[heading].heading
        yield _Excerpt(candidate, range(start, end), headings[::-1], "\n".join(each.text for each in lines[start:end]))
        start = end


def _headings(lines: Sequence[_Line], excerpt: _Excerpt) -> dict[int, str]:
    return {number: clipped(lines[number].text, _HEADING_CHARACTERS) for number in excerpt.headings}


def clipped(text: str, characters: int) -> str:
    """Cut between words, so that no figure is left with part of its digits."""
    if len(text) <= characters:
        return text
    return re.sub(r"[!-~]{1,40}$", "", text[:characters]).rstrip() + " …"


def _written(candidate: Candidate, lines: Sequence[_Line], picked: Sequence[_Excerpt]) -> str:
    texts = {number: text for each in picked for number, text in _headings(lines, each).items()}
    texts |= {number: lines[number].text for each in picked for number in each.lines}
    written, following = [], 0
    for number in sorted(texts):
        written += ["…", texts[number]] if number > following else [texts[number]]
        following = number + 1
    text = "\n".join(written) + ("\n…" if following < len(lines) else "")
    return f"{candidate.title}\n{text}" if candidate.title else text
