"""Bytes to checked requests, with errors that name the field and the cure."""

from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from floodmark import jsontext
from floodmark.errors import Rejected
from floodmark.jsontext import Json
from floodmark.wire.density import check_density
from floodmark.wire.step import Step

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 100

Model = TypeVar("Model", bound=BaseModel)


def decode_object(body: bytes, *, any_size: bool = False) -> Json:
    if len(body) > MAX_BODY_BYTES and not any_size:
        raise Rejected(
            "too_large", f"The body has {len(body):,} bytes, over the limit of 32 MB. Send it as several steps."
        )
    check_density(body)
    too_deep = Rejected("too_deep", f"The JSON is nested past {MAX_DEPTH} levels. Send the deep value as a string.")
    try:
        value = jsontext.decode(body)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Rejected("invalid_json", f"The body is not valid JSON: {error}. Send one JSON object in UTF-8.") from None
    if not isinstance(value, dict):
        raise Rejected("invalid_json", "The body must be a JSON object, with the history in its field 'messages'.")
    if _nested_too_deep(value):
        raise too_deep
    return value


def _nested_too_deep(value: Json) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def validated(model: type[Model], fields: Json) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as failure:
        error = failure.errors(include_url=False, include_input=False)[0]
    field = ".".join(str(part)[:80] for part in error["loc"] if not str(part).startswith(("list[", "function-")))
    field = field.removesuffix(".str")
    if error["type"] == "extra_forbidden":
        near = get_close_matches(field, model.model_fields, n=2, cutoff=0.7)
        cure = f"Did you mean {' or '.join(map(repr, near))}?" if near else "Remove it, or put it in 'metadata'."
        raise Rejected("unknown_field", f"Unknown field '{field}'. {cure}")
    if error["type"] == "missing":
        raise Rejected("invalid_field", f"The field '{field}' is required. Add it.")
    raise Rejected("invalid_field", f"Field '{field}': {error['msg'].removeprefix('Value error, ')}.")


def parse_step(fields: Json) -> Step:
    """Messages are kept exactly as sent; the meter checks them once it knows the task's format."""
    if isinstance(task_id := fields.get("task_id"), str) and jsontext.well_formed(task_id) != task_id:
        raise Rejected("invalid_field", "Field 'task_id' holds half a character. Use valid Unicode.")
    messages = fields.get("messages")
    if not isinstance(messages, list | None):
        raise Rejected("invalid_field", "Field 'messages' must be a list of message objects.")
    # Serialisers of other languages write null for a field that is not set.
    given = {k: v for k, v in fields.items() if k != "messages" and (v is not None or k not in _NULL_MEANS_UNSET)}
    return validated(Step, jsontext.well_formed(given) | {"messages": messages or []})


_NULL_MEANS_UNSET = Step.model_fields.keys() - {"system", "tools"}
