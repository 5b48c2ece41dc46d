"""Which earlier passages the agent is evidently still using, and so may want word for word."""

import heapq
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from floodmark_meter.context.draft import Draft, Exchange
from floodmark_meter.ladder.trim.masking import BULKY_TOKENS, MASK_TOKENS
from floodmark_meter.ladder.trim.passages import Passage, passages_of, telling_lines, without_repeats

# In messages: how fast each sign of use fades.
_RECENT_MESSAGES = 8
_FILE_MESSAGES = 40
_QUOTED_MESSAGES = 120
_MOST_SIGNS = 200
_READ_SIGN = 0.4
# What a line is worth for each sign, and with none.
_RECENT_WORTH = 2.5
_FILE_WORTH = 1.5
_QUOTED_WORTH = 1.3
_BASE_WORTH = 0.6
_PLAN_WORTH = 2.0
_WRITTEN_WORTH = 0.3
# That a recent exchange took place at all is worth this many lines.
_GIST_LINES = 3
_SIZE_EXPONENT = 0.9
_LEAST_DENSITY = 1e-6
_JSON_START = re.compile(r'\s*[\[{]\s*["\[{\d]')
_LEAST_REPEATS, _REPEAT_SAVING = 0.25, 0.85


def updated_use_scores(
    draft: Draft, use_scores: dict[str, float], exchanges: Sequence[Exchange], weighed_seq: int
) -> dict[str, float]:
    """How much each file has been worked on lately, and each passage been quoted from."""
    now = draft.branch.tip

    def faded(name: str, messages: int) -> float:
        return float(0.5 ** (messages / (_QUOTED_MESSAGES if name.startswith("#") else _FILE_MESSAGES)))

    use_scores = {name: value * faded(name, now - weighed_seq) for name, value in use_scores.items()}
    sources: dict[int, list[str]] = {}
    for passage in (passage for exchange in exchanges for passage in passages_of(exchange, draft.counter)):
        if not passage.is_output and passage.logged.seq > weighed_seq:
            quoted = {name for line in passage.lines for name in sources.get(line, ())} if passage.edits else set()
            for name in (*passage.files, *quoted):
                sign = 1.0 if passage.edits else _READ_SIGN
                use_scores[name] = use_scores.get(name, 0) + sign * faded(name, now - passage.logged.seq)
        name = passage.name
        for line in passage.lines:
            sources[line] = [*sources.get(line, ())[-3:], name]
    return {
        name: round(use_scores[name], 3)
        for name in sorted(use_scores, key=lambda name: (-use_scores[name], name))[:_MOST_SIGNS]
    }


@dataclass
class Spared:
    exchange: Exchange
    whole: list[Passage] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Offer:
    passage: Passage
    lines: frozenset[int]
    worth: float
    tokens: int
    """Beyond what its mask takes."""
    text: str | None
    """As it would be shown, if lines can be left out of it."""

    def repeats(self, seen: set[int]) -> float:
        """The share of it that could be left out, if that is worth the gaps."""
        share = len(self.lines & seen) / len(self.lines) if self.text and self.tokens and self.lines else 0
        return _REPEAT_SAVING * share if share >= _LEAST_REPEATS else 0

    def taken(self, seen: set[int]) -> Passage:
        if not self.text or not self.repeats(seen):
            return self.passage
        lean = without_repeats(self.text, seen, self.passage.logged.seq)
        return replace(self.passage, lean=lean, has_gaps=lean != self.text)


def spare(
    draft: Draft, earlier: Sequence[Exchange], staying: Collection[int], use_scores: dict[str, float], free: int
) -> list[Spared]:
    """What is worth most for its tokens, best first. Exchanges in `staying`, by first `seq`, are paid for already."""
    offers = [[_offer(draft, passage, use_scores) for passage in passages_of(e, draft.counter)] for e in earlier]
    bases = [0 if e[0].seq in staying else masked_tokens(draft, e) for e in earlier]
    seen: set[int] = set()
    written: set[int] = set()
    spared: dict[int, Spared] = {}

    def bundle(at: int, n: int) -> tuple[list[_Offer], int]:
        """An exchange brings its short passages with it. `n` is a bulky one, or -1."""
        chosen = [offers[at][n]] if n >= 0 else []
        chosen += [] if at in spared else [offer for offer in offers[at] if not offer.tokens]
        return chosen, sum(int(offer.tokens * (1 - offer.repeats(seen))) for offer in chosen) + (
            0 if at in spared else bases[at]
        )

    def rank(at: int, n: int) -> tuple[float, int, int]:
        chosen, tokens = bundle(at, n)
        worth = 0 if at in spared else _GIST_LINES * _recency(draft, earlier[at][-1].seq)
        for offer in chosen:
            # What a better passage shows counts for nothing. Only a tool's output says how things really stand.
            new = offer.lines - seen if offer.passage.is_output else offer.lines - seen - written
            worth += offer.worth * len(new) ** _SIZE_EXPONENT
        return -worth / max(tokens, 1), at, n

    heap = [rank(at, n) for at, each in enumerate(offers) for n in (-1, *(n for n, o in enumerate(each) if o.tokens))]
    heapq.heapify(heap)
    while heap:
        _, at, n = heapq.heappop(heap)
        chosen, tokens = bundle(at, n)
        if tokens > free or (current := rank(at, n))[0] > -_LEAST_DENSITY:
            continue
        if heap and current > heap[0]:
            heapq.heappush(heap, current)
            continue
        free -= tokens
        spared.setdefault(at, Spared(earlier[at])).whole += [offer.taken(seen) for offer in chosen]
        for offer in chosen:
            (seen if offer.passage.is_output else written).update(offer.lines)
    return list(spared.values())


def masked_tokens(draft: Draft, exchange: Exchange) -> int:
    """Roughly."""
    sizes = (
        draft.part_tokens(p.logged.seq)[p.position] for p in passages_of(exchange, draft.counter) if _can_mask(draft, p)
    )
    return draft.size(exchange) - sum(size - MASK_TOKENS for size in sizes)


def _can_mask(draft: Draft, passage: Passage) -> bool:
    seq, position = passage.logged.seq, passage.position
    is_bulky = draft.part_tokens(seq)[position] > BULKY_TOKENS and passage.logged.parts[position].path is not None
    return is_bulky and draft.kind_of(seq, position) != "mask"


def _recency(draft: Draft, seq: int) -> float:
    return _RECENT_WORTH / (1 + (draft.branch.tip - seq) / _RECENT_MESSAGES)


def _offer(draft: Draft, passage: Passage, use_scores: dict[str, float]) -> _Offer:
    seq, position, is_bulky = passage.logged.seq, passage.position, _can_mask(draft, passage)
    tokens, replacement = draft.part_tokens(seq)[position], draft.view.faces.get(seq, {}).get(position)
    worth = _worth(draft, passage, use_scores)
    # What showed a passage's repeated lines may be leaving, so it is weighed whole again.
    has_gaps = is_bulky and draft.kind_of(seq, position) == "gapped"
    if replacement is not None and replacement != passage.lean and not has_gaps:
        extra = max(tokens - MASK_TOKENS, 1) if is_bulky else 0
        return _Offer(replace(passage, lean=None), passage.lines & telling_lines(replacement), worth, extra, None)
    text = passage.lean or passage.logged.parts[position].text
    tokens = passage.lean_tokens or passage.logged.tokens(draft.counter)[position]
    # JSON has to stay parseable.
    may_have_gaps = passage.is_output and not _JSON_START.match(text)
    extra = max(tokens - MASK_TOKENS, 1) if is_bulky else 0
    whole = replace(passage, lean=text) if has_gaps else passage
    return _Offer(whole, passage.lines, worth, extra, text if may_have_gaps else None)


def _worth(draft: Draft, passage: Passage, use_scores: dict[str, float]) -> float:
    """Of each of its lines."""
    heat = max((use_scores.get(file, 0) for file in passage.files), default=0)
    worth = _BASE_WORTH + _recency(draft, passage.logged.seq) + _FILE_WORTH * heat / (1 + heat)
    worth += _QUOTED_WORTH * math.sqrt(use_scores.get(passage.name, 0)) + (_PLAN_WORTH if passage.is_plan else 0)
    return worth if passage.is_output else _WRITTEN_WORTH * worth
