"""How far a cross-encoder's scores are trusted, and the order that they give. Pure."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from floodmark_archiver.search.ranking import TALK_DISCOUNT, Found, spread

# It learnt from short questions. On a turn of talk it does worse than the first ranking, so its say fades.
_QUESTION_WORDS, _TALK_WORDS, _LONGEST_QUESTION_WORDS = 18, 28, 60
_NEXT_SENTENCE = re.compile(r"[.!?]\s+[A-Z]|\n")
_LOGIT_WEIGHT = 0.4
_FOREIGN_LETTER = re.compile(r"[^\W\d_a-zA-Z\u00c0-\u024f]")
_FOREIGN_SHARE = 0.1
# Short passages are cheap, so more of them are read.
_CANDIDATES, MOST_CANDIDATES, _CHEAP_CHARACTERS = 30, 50, 9000


def question_likeness(query: str) -> float:
    """1 for a question or some keywords, down to 0 for a turn of talk."""
    words = len(query.split())
    if words <= _LONGEST_QUESTION_WORDS and not _NEXT_SENTENCE.search(query.strip()):
        return 1
    return min(max((_TALK_WORDS - words) / (_TALK_WORDS - _QUESTION_WORDS), 0), 1) ** 2


def is_worth_reranking(query: str) -> bool:
    return question_likeness(query) > 0 and not _FOREIGN_LETTER.search(query)


def is_readable(passage: str) -> bool:
    return len(_FOREIGN_LETTER.findall(passage)) <= _FOREIGN_SHARE * len(passage)


def candidates_among(found: Sequence[Found]) -> Sequence[Found]:
    cheap = int(np.cumsum([each.end - each.start for each in found]).searchsorted(_CHEAP_CHARACTERS))
    return found[: min(max(cheap, _CANDIDATES), MOST_CANDIDATES)]


def reranked(found: Sequence[Found], logits: Mapping[int, float], query: str) -> list[Found]:
    """`logits` are by position. The others, such as Chinese passages, keep their places."""
    say, positions = question_likeness(query), sorted(logits)
    gains = np.array([logits[position] for position in positions]) * _LOGIT_WEIGHT * say
    scores = np.array([found[position].merit for position in positions]) * np.exp(gains - gains.max(initial=0))
    names = np.array([found[position].shelf << 32 | found[position].seq for position in positions], np.int64)
    # The answer to a question often lies right beside the next best match.
    order = spread(scores, names, len(positions), TALK_DISCOUNT + (1 - TALK_DISCOUNT) * say)
    moved = {position: found[positions[best]] for position, (best, _) in zip(positions, order, strict=False)}
    falling = sorted((each.score for each in found), reverse=True)
    return [moved.get(position, each)._replace(score=falling[position]) for position, each in enumerate(found)]
