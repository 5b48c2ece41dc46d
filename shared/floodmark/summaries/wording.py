"""The words of a text, loosely enough that a paraphrase shares some."""

import re

_WORD = re.compile(r"[^\W\d_\u3400-\u9fff]{3,}|\d{3,}|(?=([\u3400-\u9fff]{2}))")
_COMMON = re.compile(
    "the|and|for|was|were|with|that|this|from|has|have|had|are|its|but|all|been|then|than|into|which|not|you|your"
    "|their|they|them|will|would|should|can|about|also|only|user|agent|assistant"
)
_ENDING = re.compile("(?<=...)(?:ing|ed|es|e|s)$")


def words(text: str) -> set[str]:
    """Stems of a kind, long numbers, and pairs of Chinese characters."""
    found = {match[1] or match[0] for match in _WORD.finditer(text.lower())}
    return {_ENDING.sub("", word)[:6] for word in found if not _COMMON.fullmatch(word)}


def share(some: set[str], known: set[str]) -> float:
    return len(some & known) / len(some) if some else 1
