"""The user's earlier turns: word for word while there is room, and then their standing rules first."""

import re
from collections.abc import Callable

from pydantic import BaseModel

from floodmark.history import ref_of
from floodmark_meter.rules import Revisions, find_rules

Count = Callable[[str], int]

_WHOLE_LABEL_TOKENS = 8
_PART_LABEL_TOKENS = 2
_GAP = " … "
# Of the budget: what the newest turns may take ahead of all rules, and then ahead of the doubtful ones.
_NEWEST_SHARE, _RECENT_SHARE = 0.04, 0.15
_LONGEST_TURN_SHARE = 0.4
LIKELY_WEIGHT = 0.2
_FENCED = re.compile(r"^(`{3,}|~{3,})[^\n]*\n(?:(?!\1)[^\n]*\n){12,}+\1", re.MULTILINE)


class Saying(BaseModel):
    text: str
    weight: float
    tokens: int


class Turn(BaseModel):
    seq: int
    role: str = "user"
    text: str | None
    """None once only its rules are kept."""
    tokens: int
    rules: list[Saying] | None = None
    """Found when first needed."""

    @property
    def shown(self) -> str:
        if self.text is not None:
            return f"[{ref_of(self.seq)} {self.role}] {self.text}"
        # A full label costs as much as a short rule, so an excerpt has only its reference's number.
        label = str(self.seq) if self.role == "user" else f"[{ref_of(self.seq)} {self.role}]"
        return _GAP.join([label, *(rule.text for rule in self.rules or ())])

    @property
    def shown_tokens(self) -> int:
        if self.text is not None:
            return _WHOLE_LABEL_TOKENS + self.tokens
        return _PART_LABEL_TOKENS + sum(rule.tokens for rule in self.rules or ())


def _rules_of(turn: Turn, count: Count) -> list[Saying]:
    if turn.rules is not None:
        return turn.rules
    if turn.role != "user":
        return [Saying(text=turn.text or "", weight=1, tokens=turn.tokens + _WHOLE_LABEL_TOKENS - _PART_LABEL_TOKENS)]
    return [Saying(text=r.text, weight=r.weight, tokens=count(r.text) + 1) for r in find_rules(turn.text or "")]


def fit_turns(
    turns: list[Turn], max_tokens: int, count: Count, *, rules_only: bool = False, spare_tokens: int = 0
) -> list[Turn]:
    """In order of `seq`. Likely rules, and nothing else, may take `spare_tokens` beyond `max_tokens`."""
    if not rules_only and sum(turn.shown_tokens for turn in turns) <= max_tokens:
        return turns
    choice = _Choice([turn.model_copy(update={"rules": _rules_of(turn, count)}) for turn in turns], max_tokens)
    if not rules_only:
        choice.take_turns(int(_NEWEST_SHARE * max_tokens), contiguous=True)
    choice.free += spare_tokens
    choice.take_rules(LIKELY_WEIGHT)
    choice.free = max(choice.free - spare_tokens, 0)
    if not rules_only:
        choice.take_turns(min(choice.free, int(_RECENT_SHARE * max_tokens)), contiguous=True)
        choice.take_turns(choice.free // 2)
        choice.take_rules(0)
        choice.take_turns(choice.free)
    return choice.result()


class _Choice:
    def __init__(self, turns: list[Turn], max_tokens: int) -> None:
        self._turns, self.free, self._longest = turns, max_tokens, int(_LONGEST_TURN_SHARE * max_tokens)
        self._rules = [(at, rule) for at, turn in enumerate(turns) for rule in turn.rules or ()]
        # Of a rule that was said again, the latest saying stands: it may follow a withdrawal.
        latest = {rule.text.casefold().rstrip(".!。！"): index for index, (_, rule) in enumerate(self._rules)}
        self._ranked = sorted(latest.values(), key=lambda index: (-self._rules[index][1].weight, -index))
        sayings = {index: self._rules[index][1] for index in self._ranked}
        self._revisions = Revisions({index: (rule.text, rule.weight) for index, rule in sayings.items()})
        self._whole: set[int] = set()
        self._taken: set[int] = set()
        self._spent: dict[int, int] = {}

    def take_turns(self, max_tokens: int, *, contiguous: bool = False) -> None:
        for at, turn in reversed(list(enumerate(self._turns))):
            cost = turn.shown_tokens - self._spent.get(at, 0)
            if turn.text is not None and at not in self._whole and cost <= min(max_tokens, self.free, self._longest):
                self._whole.add(at)
                self.free, max_tokens = self.free - cost, max_tokens - cost
            elif contiguous and at not in self._whole:
                return

    def take_rules(self, least_weight: float) -> None:
        for index in self._ranked:
            at, rule = self._rules[index]
            if rule.weight < least_weight:
                return
            if index in self._taken or (at not in self._whole and rule.tokens > self.free):
                continue
            # A rule without its withdrawal would mislead.
            self._take([index, *self._revisions.of(index)])

    def _take(self, indexes: list[int]) -> None:
        costs: dict[int, int] = {}
        for at, rule in (self._rules[index] for index in indexes if index not in self._taken):
            if at not in self._whole:
                costs[at] = costs.get(at, 0 if at in self._spent else _PART_LABEL_TOKENS) + rule.tokens
        if sum(costs.values()) <= self.free:
            self.free -= sum(costs.values())
            self._taken.update(indexes)
            for at, cost in costs.items():
                self._spent[at] = self._spent.get(at, 0) + cost

    def result(self) -> list[Turn]:
        kept: dict[int, list[Saying]] = {}
        for index in sorted(self._taken):
            kept.setdefault(self._rules[index][0], []).append(self._rules[index][1])
        return [
            turn if at in self._whole else turn.model_copy(update={"text": None, "rules": kept[at]})
            for at, turn in enumerate(self._turns)
            if at in self._whole or at in kept
        ]


def abridge(text: str, *, max_tokens: int, count: Count, ref: str) -> str:
    """A long turn with its pasted code left out; if that is not enough, its start, its rules and its end."""
    lean = _FENCED.sub(lambda block: f"[{block[0].count(chr(10)) - 1} pasted lines left out; kept in {ref}]", text)
    if (tokens := count(lean)) <= max_tokens:
        return lean
    free, rules = max_tokens - 30, []
    for rule in sorted(find_rules(text), key=lambda rule: -rule.weight):
        if rule.weight >= LIKELY_WEIGHT and (cost := count(rule.text) + 3) <= free - max_tokens // 5:
            rules.append(rule.text)
            free -= cost
    size = max(free, 0) * len(lean) // tokens
    while True:
        start, end = _head(lean, size * 3 // 5), _head(lean[::-1], size * 2 // 5)[::-1]
        if count(start) + count(end) <= max(free, 0):
            break
        size = size * 4 // 5
    middle = sorted((rule for rule in rules if rule not in start and rule not in end), key=text.index)
    notice = f"[Part of this message is left out; it is kept whole as {ref}.]"
    return "\n".join(filter(None, [start, notice, *(f"{rule}\n[…]" for rule in middle), end]))


def _head(text: str, characters: int) -> str:
    """Up to a line's end or a space, if there is one in its second half."""
    for separator in "\n ":
        if (cut := text.rfind(separator, characters // 2, characters)) > 0:
            return text[:cut]
    return text[:characters]
