"""Whether a text has a figure or a date, in any spelling."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from floodmark import facts

_LARGEST_COUNT = 20
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_WORDS = {word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS, 2)}
_WORDS |= {word: value for value, word in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2, "dozen": 12}
_POWERS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_POWERS |= {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES: dict[str, tuple[float, ...]] = {word: (value,) for word, value in _POWERS.items()}
_SCALES |= {"k": (1e3,), "m": (1e6,), "b": (1e9,), "bn": (1e9,), "t": (1e12,), "%": (0.01,), "万亿": (1e12,)}
_SCALES |= {"kb": (1e3, 2**10), "mb": (1e6, 2**20), "gb": (1e9, 2**30), "km": (1e3,), "公里": (1e3,)}

_NUMERAL = "|".join(rf"\b{word}\b" if word.isascii() else word for word in _WORDS | _POWERS)
_SPELLED = re.compile(rf"(?<!\d)(?<!\d )(?:(?:{_NUMERAL})[ -]?){{1,12}}")
_NUMBER = re.compile(
    r"([$€£¥￥] ?)?(\d{1,3}(?:,\d{3}(?!\d)){1,9}|\d{1,30})(?:\.(\d{1,30}))?(e[-+]?\d\d?\b)?"
    rf"(?: ?({'|'.join(sorted(_SCALES, key=len, reverse=True))}|元|美元|dollars|usd|eur)(?![a-z]))?"
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CLOCK = re.compile(r"(?i)(\d\d?) ?(?:[:点时](\d\d?|半)?|(?=[ap]\.?m))")
_LONE_DAY = re.compile(r"(?<!\d)(\d\d?)(?:st|nd|rd|th|[日号])")
_PACKED_DAY = re.compile(r"(?<!\d)20\d\d(\d\d)(\d\d)")


class Figures:
    def __init__(self, text: str) -> None:
        self._text = text
        plain = _in_digits(text.lower())
        # "1,234" in a row of CSV is two numbers, and "1.2.3" is three.
        values = {float(run) for run in re.findall(r"\d{1,30}", plain)}
        for spelling in (plain, plain.replace(",", " ")):
            values |= {value for number in _NUMBER.finditer(spelling) for value, _ in _readings(number)}
        self._values = sorted(values)
        dates = [_parts(date) for date in facts.dates(text)]
        self._days = {day for days, _ in dates for day in days}
        self._days |= {(int(month), int(day)) for month, day in _PACKED_DAY.findall(text)}
        months = {month for month, _ in self._days} | {at for at, name in enumerate(_MONTHS, 1) if name in text}
        self._days |= {(month, int(day)) for day in set(_LONE_DAY.findall(plain)) for month in months}
        self._clocks = {clock for _, clock in dates} | {_clock(each) for each in _CLOCK.finditer(plain)}

    def cover(self, line: str) -> bool:
        for date in sorted(facts.dates(line), key=len, reverse=True):
            if not self._has_date(date):
                return False
            line = line.replace(date, " ")
        # Chinese numerals are also parts of ordinary words, so only those with a unit are figures.
        figures = (figure.removeprefix("百分之") for figure in facts.figures(line) if not re.search(r"\d", figure))
        line = re.sub(r"(?<![\d 万])[零〇一二两三四五六七八九十百千万亿]+|[零〇一二两三四五六七八九十]", " ", line)
        return all(map(self._has_number, _NUMBER.finditer(_in_digits("; ".join([line, *figures]).lower()))))

    def _has_date(self, date: str) -> bool:
        days, clock = _parts(date)
        years = [int(year) for year in re.findall(r"(?<![\d.])\d{4}", date)]
        return date in self._text or (
            (not days or bool(days & self._days))
            and (not clock or clock in self._clocks)
            and all(self._has_value(year, 0) for year in years)
        )

    def _has_number(self, number: re.Match[str]) -> bool:
        is_count = number[0].isdecimal() and int(number[0]) <= _LARGEST_COUNT
        return is_count or any(self._has_value(value, rounding) for value, rounding in _readings(number))

    def _has_value(self, value: float, rounding: float) -> bool:
        at = bisect_left(self._values, value - rounding)
        return at < len(self._values) and self._values[at] <= value + rounding


def _readings(number: re.Match[str]) -> Iterator[tuple[float, float]]:
    """Each value that it may stand for, and how far rounding may have moved that."""
    _, whole, decimals, exponent, unit = number.groups("")
    value, rounding = float(f"{whole.replace(',', '')}.{decimals}"), 0.501 / 10 ** len(decimals)
    for scale in (1, *_SCALES.get(unit, ())):
        factor = scale * float(f"1{exponent}")
        yield value * factor, rounding * factor


def _in_digits(text: str) -> str:
    return _SPELLED.sub(lambda run: f"{_value(re.findall(_NUMERAL, run[0]))} ", text)


def _value(numerals: list[str]) -> int:
    terms: list[int] = []
    for numeral in numerals:
        if power := _POWERS.get(numeral):
            smaller = 0
            while terms and terms[-1] < power:
                smaller += terms.pop()
            terms.append((smaller or 1) * power)
        else:
            terms.append(_WORDS[numeral])
    return sum(terms)


def _parts(date: str) -> tuple[set[tuple[int, int]], tuple[int, int] | None]:
    """Each month and day that it may mean, and its time of day."""
    date = _in_digits(re.sub("(?:周|星期).", "", date))
    clock = _CLOCK.search(date)
    numbers = re.findall(r"\d+", date[: clock.start()] if clock else date)
    small = [at for at, name in enumerate(_MONTHS, 1) if name in date] + [int(n) for n in numbers if len(n) < 3]
    days = {(small[0], small[1])} if len(small) > 1 else set()
    if re.match(r"\d\d?[-/.]\d", date):
        days |= {(day, month) for month, day in days}
    return days, _clock(clock) if clock else None


def _clock(clock: re.Match[str]) -> tuple[int, int]:
    return int(clock[1]) % 12, 30 if clock[2] == "半" else int(clock[2] or 0)
