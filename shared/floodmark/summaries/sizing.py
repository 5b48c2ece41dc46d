"""Brings texts and lines down to a number of tokens."""

from collections import Counter
from collections.abc import Sequence

from floodmark.history import SummaryLine
from floodmark.tokens import tokenizer_named

# Hardly any text has more, so the rest of a vast one need not be counted.
_MOST_CHARS_PER_TOKEN = 12


def count(text: str) -> int:
    return tokenizer_named("o200k_base").count(text)


def abridged(text: str, max_tokens: int) -> str:
    """All of it, or else its start and its end."""
    chars = min(len(text), max_tokens * _MOST_CHARS_PER_TOKEN)
    while (tokens := count(shown := _ends(text, chars))) > max_tokens and chars:
        chars = int(0.97 * chars * max_tokens / tokens)
    return shown


def _ends(text: str, chars: int) -> str:
    if chars >= len(text):
        return text
    start, end = text[: chars * 2 // 3], text[len(text) - chars // 3 :]
    # Half of a figure would read as another figure.
    return f"{start.rstrip('0123456789.,')}\n[…]\n{end.lstrip('0123456789.,')}"


def thinned(lines: Sequence[SummaryLine], max_tokens: int) -> list[SummaryLine]:
    """Those that fit, in time order. Vital lines come first, and each message's first line before any second."""
    said: Counter[int] = Counter()
    ranked = []
    for at, line in enumerate({line.text: line for line in lines}.values()):
        ranked.append((not line.vital, said[line.seq], count(line.text), at, line))
        said[line.seq] += 1
    kept = []
    for _, _, tokens, at, line in sorted(ranked):
        if tokens <= max_tokens:
            max_tokens -= tokens
            kept.append((line.seq, at, line))
    return [line for _, _, line in sorted(kept)]
