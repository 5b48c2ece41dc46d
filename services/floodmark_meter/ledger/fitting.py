"""Chooses the lines and finds that a ledger has room for."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from floodmark_meter.ledger.lines import NOTABLE_WEIGHT, Find, Line

# A line this many messages old is worth half of a new one.
_HALF_WORTH_MESSAGES = 200
_SHOWN_WORTH = 0.1
_TOOL_TOKENS = 2
_REPEAT_WORTH = 0.5
# Worth for each token, over which a line may go beyond the ledger's usual share.
_PRECIOUS, _STRETCH = 0.35, 2.5
# And under which it is kept only while the ledger is small: every step pays for it.
_SLIGHT, _SMALL_TOKENS = 0.08, 2000


def line_tokens(lines: Iterable[Line]) -> int:
    return sum(line.tokens + sum(find.tokens for find in line.finds) for line in lines)


def merged(lines: Iterable[Line]) -> list[Line]:
    """In order. The latest call on a target stands for them all, and a name stands once, with their weight."""
    latest: dict[object, Line] = {}
    for line in sorted(lines, key=lambda line: line.seq):
        stands_alone = line.weight >= NOTABLE_WEIGHT or line.action.endswith("()")
        key = (line.seq, line.action) if stands_alone else line.file or line.action
        latest[key] = _joined(earlier, line) if (earlier := latest.pop(key, None)) else line
    weights: dict[str, float] = {}
    holders: dict[str, tuple[int, Find]] = {}
    for at, line in enumerate(latest.values()):
        for find in line.finds:
            before = weights.get(find.text, 0)
            weights[find.text] = max(before, find.weight) + _REPEAT_WORTH * min(before, find.weight)
            if find.text not in holders or not find.tokens or holders[find.text][1].tokens:
                holders[find.text] = at, find
    return [
        replace(
            line,
            finds=tuple(
                Find(f.text, f.tokens, round(weights[f.text], 2))
                for f in line.finds
                if holders[f.text][1] is f and holders[f.text][0] == at
            ),
        )
        for at, line in enumerate(latest.values())
    ]


def _joined(earlier: Line, line: Line) -> Line:
    own = line.action + line.outcome
    finds = (*(find for find in earlier.finds if find.tokens or find.text in own), *line.finds)
    (before, _, _), (tools, bracket, target) = earlier.action.partition("("), line.action.partition("(")
    others = [tool for tool in before.split("+") if tool not in tools.split("+")] if line.file else []
    action = "+".join([*others, tools]) + bracket + target
    return replace(line, action=action, tokens=line.tokens + _TOOL_TOKENS * len(others), finds=finds)


def fit_lines(lines: list[Line], usual_tokens: int, shown: Collection[str] = ()) -> list[Line]:
    """Keeps what is worth most for its tokens. `shown` holds the names that the context shows elsewhere."""
    if line_tokens(lines) <= min(usual_tokens, _SMALL_TOKENS):
        return lines
    ranked = [offer for at, line in enumerate(lines) for offer in _offers(at, line, lines[-1].seq - line.seq, shown)]
    kept: dict[int, set[int]] = {}
    spent = 0
    for density, _, at, n in sorted(ranked, reverse=True):
        cost = lines[at].finds[n].tokens if n >= 0 else lines[at].tokens
        allowed = (
            _STRETCH * usual_tokens
            if density >= _PRECIOUS
            else usual_tokens
            if density >= _SLIGHT
            else min(usual_tokens, _SMALL_TOKENS)
        )
        if (n < 0 or at in kept) and spent + cost <= allowed:
            spent += cost
            kept.setdefault(at, set()).add(n)
    return [
        replace(line, finds=tuple(find for n, find in enumerate(line.finds) if n in kept[at] or not find.tokens))
        for at, line in enumerate(lines)
        if at in kept
    ]


def _offers(at: int, line: Line, age: int, shown: Collection[str]) -> list[tuple[float, bool, int, int]]:
    """Worth for each token, of the line (-1) and of each find. A line is as good as it is with its best finds."""
    fade = 1 / (1 + age / _HALF_WORTH_MESSAGES)
    worths = [fade * find.weight * (_SHOWN_WORTH if find.text in shown else 1) for find in line.finds]
    finds = sorted(((worths[n] / find.tokens, n) for n, find in enumerate(line.finds) if find.tokens), reverse=True)
    worth = fade * line.weight + sum(worths[n] for n, find in enumerate(line.finds) if not find.tokens)
    tokens = line.tokens
    for density, n in finds:
        if density > worth / tokens:
            worth, tokens = worth + worths[n], tokens + line.finds[n].tokens
    return [(worth / tokens, True, at, -1), *((min(density, worth / tokens), False, at, n) for density, n in finds)]
