"""The passages of one or more tasks as flat arrays, with their BM25 scores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floodmark_archiver.search.segments import PASSAGE, Array, Segment
from floodmark_archiver.search.terms import Term

_SATURATION, _LENGTH_PENALTY = 1.2, 0.75


class Likeness(NamedTuple):
    """The cosine between the query and some passages, each named by its message and its number within it."""

    seqs: Array
    pieces: Array
    cosines: Array
    others: float = np.nan
    """What to assume of the task's other passages."""


@dataclass
class Shelf:
    """What is searched of one task."""

    segments: Sequence[Segment]
    spans: Sequence[tuple[int, int]]
    """Half-open runs of `seq`, in rising order. Other messages neither match nor shape the weights of terms."""
    exclude: Collection[int] = ()
    likeness: Likeness | None = None


class Matches(NamedTuple):
    message_scores: Array
    passage_scores: Array
    rarity: Array
    """By query term."""
    greatest_rarity: float
    """That of a term which one message alone holds."""
    terms: Array
    """With `places`: each occurrence of a query term, and its passage."""
    places: Array


class Corpus:
    def __init__(self, shelves: Sequence[Shelf]) -> None:
        self._shelves = shelves
        tables = [np.concatenate([np.empty(0, PASSAGE), *(s.passages for s in shelf.segments)]) for shelf in shelves]
        live = [_within(table["seq"], shelf.spans) for table, shelf in zip(tables, shelves, strict=True)]
        self._live = np.concatenate(live)
        self._renumbered = self._live.cumsum() - 1
        self.passages = np.concatenate(tables)[self._live]
        shelf_of = np.repeat(np.arange(len(shelves)), [each.sum() for each in live])
        self._names = shelf_of << 32 | self.passages["seq"]
        opens = np.diff(self._names, prepend=-1) != 0
        self.firsts = np.flatnonzero(opens)
        """Each message's first passage."""
        self.message_of = opens.cumsum() - 1
        self.shelves = shelf_of[self.firsts]

    def excluded(self) -> Array:
        names = [number << 32 | seq for number, shelf in enumerate(self._shelves) for seq in shelf.exclude]
        return np.isin(self._names[self.firsts], np.array(names, np.int64))

    def best_of_each_message(self, passage_values: Array) -> Array:
        return np.fmax.reduceat(passage_values, self.firsts)

    def cosines(self) -> Array:
        """By passage; NaN where there is no vector."""
        cosines = np.full(len(self.passages), np.nan)
        for number, shelf in enumerate(self._shelves):
            if shelf.likeness:
                first, end = self._names.searchsorted([number << 32, number + 1 << 32])
                cosines[first:end] = shelf.likeness.others
                names = number << 32 | shelf.likeness.seqs.astype(np.int64)
                places = self._names.searchsorted(names) + shelf.likeness.pieces
                known = places < self._names.searchsorted(names, "right")
                cosines[places[known]] = shelf.likeness.cosines[known]
        return cosines

    def match(self, query: Mapping[int, Term]) -> Matches:
        terms, places, counts = self._postings(np.array(list(query), "<u4"))
        messages, lengths = len(self.firsts), self.passages["length"].astype(float)
        pairs, pair_of = np.unique(terms * messages + self.message_of[places], return_inverse=True)
        pair_terms, pair_messages = np.divmod(pairs, messages)
        holders = np.bincount(pair_terms, minlength=len(query))
        rarity = np.log1p((messages - holders + 0.5) / (holders + 0.5))
        weights = rarity * [term.weight for term in query.values()]
        message_lengths = np.add.reduceat(lengths, self.firsts)
        return Matches(
            _bm25(weights[pair_terms], np.bincount(pair_of, counts), pair_messages, message_lengths),
            _bm25(weights[terms], counts.astype(float), places, lengths),
            rarity,
            float(np.log1p((messages - 0.5) / 1.5)),
            terms,
            places,
        )

    def _postings(self, wanted: Array) -> tuple[Array, Array, Array]:
        found, before = [], 0
        for segment in (segment for shelf in self._shelves for segment in shelf.segments):
            terms, places, counts = segment.postings(wanted)
            found.append((terms, places + before, counts))
            before += len(segment.passages)
        terms, places, counts = map(np.concatenate, zip(*found, strict=True))
        live = self._live[places]
        return terms[live], self._renumbered[places[live]], counts[live]


def _within(seqs: Array, spans: Sequence[tuple[int, int]]) -> Array:
    inside: Array = np.array(spans, np.int64).ravel().searchsorted(seqs, "right") % 2 == 1
    return inside


def _bm25(weights: Array, counts: Array, owners: Array, lengths: Array) -> Array:
    penalty = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths[owners] / max(lengths.mean(), 1)
    gains = weights * counts * (_SATURATION + 1) / (counts + _SATURATION * penalty)
    return np.bincount(owners, gains, len(lengths)).astype(float)
