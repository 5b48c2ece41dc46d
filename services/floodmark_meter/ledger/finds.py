"""The names and figures in a text, each with how likely a later call is to need it."""

import re
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Literal

from floodmark import facts

Source = Literal["target", "output", "written", "said"]

_LONGEST_CHARACTERS = 160
_SCANNED_CHARACTERS = 60_000
_SHORT_TEXT_CHARACTERS = 3000
# What a call was aimed at comes up again far more often than what was only seen.
_TARGET_WEIGHT = 10.0
_RECORD_WEIGHT = 6.0
_SOURCE_WEIGHTS = {"output": 1.0, "written": 1.5, "said": 1.0}
_FILE_WEIGHT = 4.0
_SNAKE_WEIGHT = 2.0
_FOLDER_WEIGHT = 0.4
_FIGURE_WEIGHT = 0.3
_CROWDING = 0.4
_LARGEST_FAMILY, _EXAMPLES = 24, 3
_FILE_PATH = re.compile(r"/[^/]*\.[A-Za-z]\w{0,5}$")
_KEY = re.compile(r"""["']([\w.-]{1,80})\\*["']\s?:""")
_VALUE = re.compile(r"""\\*["']\s?:\s?\\*["']""")
_WHOLE_DAY = re.compile(r"\d{4}\D\d\d?\D\d\d?日?")
_BARE_INTEGER = re.compile(r"\d+")


def finds_in(text: str, source: Source) -> dict[str, float]:
    """In the order of the text, so that a value stays beside those that it came with."""
    text = text[:_SCANNED_CHARACTERS]
    names = [name for name in facts.identifiers(text) if 4 <= len(name) <= _LONGEST_CHARACTERS]
    is_short = len(text) <= _SHORT_TEXT_CHARACTERS
    is_record = source == "output" and text.lstrip()[:1] in ("[", "{") and bool(_VALUE.search(text))
    days = [day[0] for date in facts.dates(text) if (day := _WHOLE_DAY.match(date))] if is_short or is_record else []
    if source == "target":
        return dict.fromkeys(names + days, _TARGET_WEIGHT)
    if is_record:
        keys = set(_KEY.findall(text))
        weights = {name: _RECORD_WEIGHT for name in names + days if name not in keys}
    else:
        weights = {name: _SOURCE_WEIGHTS[source] * _shape_weight(name) for name in names + days}
    weights = _thinned(weights)
    # One name among many is less likely to be wanted than one among few.
    crowding = (8 / (8 + len(weights))) ** _CROWDING
    if is_short and source != "written":
        figures = [each for each in facts.figures(text) if len(each) > 2 and not _BARE_INTEGER.fullmatch(each)]
        weights = dict.fromkeys(figures[:6], _FIGURE_WEIGHT) | weights
    order = sorted(weights, key=text.find) if is_short or is_record else list(weights)
    return {name: weights[name] * crowding for name in order}


def best_names(weights: Mapping[str, float], max_tokens: int, count: Callable[[str], int]) -> list[str]:
    """Those worth most for their tokens, in their own order."""
    sizes = {name: count(f" {name}") for name in weights}
    ranked = sorted(weights, key=lambda name: -weights[name] / sizes[name])
    best = {
        name
        for name, spent in zip(ranked, accumulate(map(sizes.__getitem__, ranked)), strict=True)
        if spent <= max_tokens
    }
    return [name for name in weights if name in best]


def _thinned(weights: dict[str, float]) -> dict[str, float]:
    """A column of hundreds of like ids tells a reader no more than its first few do."""
    families: dict[str, list[str]] = {}
    for name in weights:
        families.setdefault(_BARE_INTEGER.sub("0", name), []).append(name)
    dropped = {name for family in families.values() if len(family) > _LARGEST_FAMILY for name in family[_EXAMPLES:]}
    return {name: weight for name, weight in weights.items() if name not in dropped}


def _shape_weight(name: str) -> float:
    if "/" in name:
        return _FILE_WEIGHT if _FILE_PATH.search(name) or "://" in name else _FOLDER_WEIGHT
    return _SNAKE_WEIGHT if "_" in name and "." not in name else 1.0
