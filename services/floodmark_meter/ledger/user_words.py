"""The user's earlier turns, once they cannot all stay word for word: standing rules first."""

import re
from collections.abc import Mapping

from floodmark_meter.ledger.selection import HEAD
from floodmark_meter.ledger.splitting import Count
from floodmark_meter.ledger.state import Line
from floodmark_meter.ledger.terms import sense_of
from floodmark_meter.rules import Revisions, find_rules

LIKELY_WEIGHT = 0.2
_FENCED = re.compile(r"^(`{3,}|~{3,})[^\n]*\n(?:(?!\1)[^\n]*\n){12,}+\1", re.MULTILINE)


def choose_rules(turns: Mapping[int, Line], max_tokens: int) -> tuple[dict[int, set[int]], int]:
    """The likely rules, surest first, by line and statement; and their tokens."""
    rules = [(at, n, each) for at, line in turns.items() for n, each in enumerate(line.statements) if each.rule]
    # Of a rule that was said again, the latest saying stands: it may follow a withdrawal.
    latest = {sense_of(rule.text): index for index, (_, _, rule) in enumerate(rules)}
    ranked = sorted(latest.values(), key=lambda index: (-rules[index][2].rule, -index))
    revisions = Revisions({index: (rules[index][2].text, rules[index][2].rule) for index in ranked})
    taken: dict[int, set[int]] = {}
    free = max_tokens
    for index in ranked:
        if rules[index][2].rule < LIKELY_WEIGHT:
            break
        if rules[index][2].tokens > free:
            continue
        # A rule without its withdrawal would mislead.
        group = [rules[each] for each in dict.fromkeys([index, *revisions.of(index)])]
        cost = sum(rule.tokens for at, n, rule in group if n not in taken.get(at, ()))
        cost += sum(turns[at].head_tokens for at in {at for at, _, _ in group} - taken.keys())
        if cost <= free:
            free -= cost
            for at, n, _ in group:
                taken.setdefault(at, {HEAD}).add(n)
    return taken, max_tokens - free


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
