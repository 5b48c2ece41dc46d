"""Numbers as people type them."""

import re
import unicodedata

_AMOUNT = re.compile(r"(\d{1,10}|\d{1,3}(?:[, _]\d{3}){1,3})|(\d{1,6}(?:\.\d{1,3})?) ?([km万])", re.ASCII)
_UNITS = {"k": 1000, "万": 10_000, "m": 1_000_000}


def amount_of(text: str) -> int | None:
    """128000, 128,000, 128k or 12.8万, also in full-width characters."""
    if not (found := _AMOUNT.fullmatch(unicodedata.normalize("NFKC", text).strip().lower())):
        return None
    return int(re.sub(r"\D", "", found[1])) if found[1] else round(float(found[2]) * _UNITS[found[3]])
