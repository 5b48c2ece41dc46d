"""Picks the best messages for a query, and the best passage of each. Pure."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from floodmark_archiver.search.corpus import Corpus, Shelf
from floodmark_archiver.search.relevance import evidently_relevant
from floodmark_archiver.search.segments import Array
from floodmark_archiver.search.terms import Term

# A message scores by its words as a whole, by those of its best passage, and by meaning.
_PASSAGE_SHARE, _MEANING_SHARE = 0.4, 0.4
_LEAST_COSINE, _GOOD_COSINE = 0.2, 0.5
_NEIGHBOURS, _NEIGHBOUR_BONUS = 3, 0.5
_RECENT_MESSAGES, _RECENT_BONUS = 100, 0.15
_NEAR, NEAR_DISCOUNT = 4, 0.7
# A turn of talk touches on several subjects, so its hits are spread wider.
TALK_DISCOUNT = 0.5


class Found(NamedTuple):
    shelf: int
    seq: int
    start: int
    end: int
    score: float
    merit: float
    """The score before any mark-down for a better neighbour."""


def rank(
    shelves: Sequence[Shelf],
    query: Mapping[int, Term],
    *,
    limit: int,
    since: float = -inf,
    until: float = inf,
    relevant_only: bool = False,
    discount: float = NEAR_DISCOUNT,
    spare: int = 0,
) -> list[Found]:
    """After the `limit` best come up to `spare` more, by merit alone."""
    corpus = Corpus(shelves)
    if not len(corpus.passages):
        return []
    matches, cosines = corpus.match(query), corpus.cosines()
    at = corpus.passages["at"][corpus.firsts]
    wanted = (since <= at) & (at <= until) & ~corpus.excluded()

    passage_words = _scaled(matches.passage_scores)
    words = _blend(_scaled(matches.message_scores), corpus.best_of_each_message(passage_words), _PASSAGE_SHARE)
    meaning = _scaled(np.clip(cosines - _LEAST_COSINE, 0, None), _GOOD_COSINE - _LEAST_COSINE)
    passages = _blend(passage_words, meaning, _MEANING_SHARE)
    scores = _blend(words, corpus.best_of_each_message(meaning), _MEANING_SHARE)
    scores = scores * (1 + _NEIGHBOUR_BONUS * _surroundings(scores, corpus.shelves)) * _freshness(at)
    if relevant_only:
        passages = passages * evidently_relevant(matches, cosines, query)
        wanted &= corpus.best_of_each_message(passages) > 0

    scores, names = scores * wanted, corpus.shelves << 32 | np.arange(len(scores))
    picked = dict(spread(scores, names, limit, discount))
    others = [each for each in spread(scores, names, limit + spare if spare else 0, 1) if each[0] not in picked]
    found, ends = [], np.append(corpus.firsts[1:], len(passages))
    for message, score in [*picked.items(), *others[:spare]]:
        first = corpus.firsts[message]
        _, seq, start, end, _ = corpus.passages[first + passages[first : ends[message]].argmax()].item()
        found.append(Found(int(corpus.shelves[message]), seq, start, end, score, float(scores[message])))
    return found


def _scaled(scores: Array, least_top: float = 0) -> Array:
    scaled: Array = scores / (np.fmax.reduce(scores, initial=least_top) or 1)
    return scaled


def _blend(first: Array, second: Array, share: float) -> Array:
    """Where the second is NaN, as for a passage with no vector yet, the first stands alone."""
    return np.where(np.isnan(second), first, (1 - share) * first + share * second)


def _surroundings(scores: Array, shelves: Array) -> Array:
    """How well the messages on either side match: a subject is seldom dealt with in one message."""
    total = np.zeros(len(scores))
    for distance in range(1, _NEIGHBOURS + 1):
        same_task = shelves[distance:] == shelves[:-distance]
        total[distance:] += scores[:-distance] * same_task
        total[:-distance] += scores[distance:] * same_task
    return total / (2 * _NEIGHBOURS)


def _freshness(at: Array) -> Array:
    """Of two equal matches, the later is more likely to hold still."""
    later_messages = len(at) - 1 - at.argsort(kind="stable").argsort()
    freshness: Array = 1 + _RECENT_BONUS / (1 + later_messages / _RECENT_MESSAGES)
    return freshness


def spread(scores: Array, names: Array, limit: int, discount: float) -> list[tuple[int, float]]:
    """Best first. A hit leads to its neighbours anyway, so they yield to other parts of the history.

    Neighbours are those whose `names` are close.
    """
    picked: list[tuple[int, float]] = []
    scores = scores.copy()
    while len(picked) < min(limit, len(scores)) and scores[best := int(scores.argmax())] > 0:
        picked.append((best, float(scores[best])))
        scores[abs(names - names[best]) <= _NEAR] *= discount
        scores[best] = 0
    return picked
