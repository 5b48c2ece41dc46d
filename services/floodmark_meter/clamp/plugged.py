"""Runs a deployment's own clamp, and checks what it returns."""

import logging
import re

from floodmark.jsontext import well_formed
from floodmark.strategies.clamp import Clamp, OversizedResult

log = logging.getLogger(__name__)

# No token is longer, so a text past this is not worth counting.
_LONGEST_TOKEN_CHARACTERS = 128


def shorten_with(clamp: Clamp, result: OversizedResult) -> str | None:
    """None if it declines or fails."""
    try:
        text = clamp(result)
    except (Exception, SystemExit) as error:
        # The error's own words may quote the result.
        fault: str | None = f"raised {type(error).__name__}"
    else:
        if text is None or not (fault := _fault(text, result)):
            return text
    log.warning("The clamp in the setting 'clamp' %s for %s, so the built-in one was used.", fault, result.ref)
    return None


def _fault(text: object, result: OversizedResult) -> str | None:
    if not isinstance(text, str):
        return f"returned {type(text).__name__}, not text,"
    if well_formed(text) != text:
        return "returned invalid Unicode"
    if len(text) > _LONGEST_TOKEN_CHARACTERS * result.max_tokens or result.count(text) > result.max_tokens:
        return f"returned more than {result.max_tokens} tokens"
    if not re.search(rf"{re.escape(result.ref)}(?![0-9])", text):
        return "left out the reference"
    return None
