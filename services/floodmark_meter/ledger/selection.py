"""Ranks statements by the new information that they bring for their tokens."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from floodmark_meter.ledger.state import Line, Statement
from floodmark_meter.ledger.terms import sense_of, terms_of, worth_of
from floodmark_meter.ledger.tuning import TUNING
from floodmark_meter.ledger.wording import LONG_PATH

HEAD = -1
"""Stands for a line's head among the positions of its statements."""
_BUNDLED = 4
# An offer that is still nearly the best is taken without being ranked again.
_NEARLY = 0.7

Offer = tuple[float, int, list[int]]


class Ranking:
    """A term counts by its rarity and its kind, and less each time that it is shown."""

    def __init__(self, lines: Sequence[Line], shown: Iterable[str], hint: str, tip: int) -> None:
        """`shown` are the terms of the user's and the agent's words that the context shows elsewhere."""
        self._lines, self._paths = lines, set[str]()
        # A line's head comes last, at HEAD.
        self._terms = [
            [*(terms_of(each.text) for each in line.statements), terms_of(line.head if line.kind == "call" else "")]
            for line in lines
        ]
        counts = Counter(chain.from_iterable(chain.from_iterable(self._terms)))
        total = sum(map(len, self._terms))
        rarity = {n: math.log(1 + total / n) / math.log(1 + total) for n in set(counts.values())}
        self._values = {term: rarity[n] * worth_of(term)[0] for term, n in counts.items()}
        self._handles = {term: TUNING.handle * pull for term in counts if (pull := worth_of(term)[1])}
        self._weights = [_weights(line, tip) for line in lines]
        self._show(shown)
        for term in self._values.keys() & terms_of(hint):
            self._values[term] *= TUNING.hinted
            self._handles[term] = TUNING.handle * TUNING.hinted

    def best_first(self, taken: dict[int, set[int]]) -> Iterator[tuple[int, list[int], int]]:
        """A line's position, what to take of it, and the cost. The caller adds to `taken` what it accepts."""
        said = set[str]()
        for at, chosen in taken.items():
            said.update(self._accept(at, chosen))
        heap = [offer for at in range(len(self._lines)) for offer in self._offers(at, taken.get(at))]
        heapq.heapify(heap)
        while heap:
            _, at, bundle = heapq.heappop(heap)
            line = self._lines[at]
            # A call is never named without what came of it, though that may only point at an earlier line.
            needed = bundle[:2] if bundle[0] == HEAD and line.kind == "call" else [HEAD]
            bundle = [n for n in bundle if n in needed or sense_of(line.statements[n].text) not in said]
            if not bundle or (bundle == [HEAD] and line.kind != "call"):
                continue
            if bundle[0] == HEAD or line.statements[bundle[0]].label:
                cost, gain = self._cost(line, bundle, taken.get(at, set())), sum(self._gain(at, n) for n in bundle)
            else:
                cost, gain = line.statements[bundle[0]].tokens, self._gain(at, bundle[0])
            density = gain / cost
            if heap and density < -_NEARLY * heap[0][0]:
                heapq.heappush(heap, (-density, at, bundle))
                continue
            yield at, bundle, cost
            if bundle[0] in taken.get(at, ()):
                said.update(self._accept(at, bundle))
                for offer in self._offers(at, taken[at]) if bundle[0] == HEAD else ():
                    heapq.heappush(heap, offer)

    def _accept(self, at: int, chosen: Iterable[int]) -> Iterator[str]:
        for n in chosen:
            self._show(self._terms[at][n])
            if n == HEAD:
                self._paths.update(LONG_PATH.findall(self._lines[at].head))
            else:
                yield sense_of(self._lines[at].statements[n].text)

    def _show(self, terms: Iterable[str]) -> None:
        values, handles = self._values, self._handles
        for term in terms:
            if term in values:
                values[term] *= TUNING.shown
                handles.pop(term, None)

    def _gain(self, at: int, n: int) -> float:
        terms, (weight, pull) = self._terms[at][n], self._weights[at][n]
        gain = weight * sum(map(self._values.__getitem__, terms), n == HEAD)
        if self._handles.keys().isdisjoint(terms):
            return gain
        return gain + pull * sum(filter(None, map(self._handles.get, terms)))

    def _offers(self, at: int, taken: set[int] | None) -> list[Offer]:
        """A line that is not shown yet is offered with its best statements, which have to pay for its head."""
        line = self._lines[at]
        offers = [
            (-self._gain(at, n) / (each.tokens + _label_tokens(each) / 2), at, [n])
            for n, each in enumerate(line.statements)
            if not taken or n not in taken
        ]
        if taken is not None or line.kind == "gap":
            return offers
        bundle, gain, cost = [HEAD], self._gain(at, HEAD), line.head_tokens
        for density, _, [n] in heapq.nsmallest(_BUNDLED, offers):
            if len(bundle) == 1 or -density > gain / cost:
                bundle.append(n)
                gain, cost = gain + self._gain(at, n), cost + line.statements[n].tokens
        return [(-gain / cost, at, bundle)]

    def _cost(self, line: Line, bundle: list[int], taken: set[int]) -> int:
        new = [line.statements[n] for n in bundle if n != HEAD]
        labels = {each.label: _label_tokens(each) for each in new if each.label}
        for n in taken - {HEAD} if labels else ():
            labels.pop(line.statements[n].label, None)
        cost = sum(each.tokens for each in new) + sum(labels.values())
        if bundle[0] != HEAD:
            return cost
        # A path is spelt out once.
        saved = sum(len(path) // 6 for path in LONG_PATH.findall(line.head) if path in self._paths)
        return cost + max(line.head_tokens - saved, 1)


def _weights(line: Line, tip: int) -> list[tuple[float, float]]:
    """Of each statement's terms and of its handles, and then of the head's."""
    fade, is_call = 1 / (1 + (tip - line.seq) / TUNING.age_messages), line.kind == "call"
    weights = [(fade * each.weight, fade * (1 if each.is_field else TUNING.text_pull)) for each in line.statements]

    return [
        *weights,
        (fade * (TUNING.call if is_call else TUNING.turn * (line.kind == "user")), fade * TUNING.call_pull),
    ]


def _label_tokens(statement: Statement) -> int:
    return len(statement.label.encode()) // 3 + 2 if statement.label else 0
