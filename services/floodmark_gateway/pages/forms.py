"""Forms as people fill them in."""

from collections.abc import Mapping

from floodmark.amounts import amount_of
from floodmark.errors import Rejected
from floodmark.jsontext import Json
from floodmark.wire import Resume, validated


def whole_number(text: str, field: str) -> int:
    if (amount := amount_of(text)) is None:
        raise Rejected("invalid_number", f"Field '{field}': write a whole number, such as 128000 or 128k.")
    return amount


def resume_of(form: Mapping[str, str]) -> Resume:
    given: Json = {name: text for name in ("window", "model", "instruction") if (text := form.get(name, "").strip())}
    if "window" in given:
        given["window"] = whole_number(given["window"], "window")
    if "instruction" in given:
        given["instruction"] = given["instruction"].replace("\r\n", "\n")
    return validated(Resume, given | ({"clamp": True} if form.get("clamp") else {}))
