"""All that Floodmark knows of model APIs, with no I/O. A format is one module, and one row of `PROVIDERS`."""

from floodmark.providers.anthropic import Anthropic
from floodmark.providers.bodies import Reply, Request
from floodmark.providers.chat import Chat
from floodmark.providers.checking import Exchanges, check_message
from floodmark.providers.editing import assistant_message, rewrite, user_message, with_note
from floodmark.providers.markers import keep_newest_markers, marker_count
from floodmark.providers.matching import digest
from floodmark.providers.parts import Part, parts_of, readable
from floodmark.providers.port import Provider
from floodmark.providers.responses import Responses
from floodmark.providers.sides import Side, leading_system_count, side_of
from floodmark.wire import Format

PROVIDERS: dict[Format, Provider] = {"openai": Chat(), "anthropic": Anthropic(), "responses": Responses()}

__all__ = [
    "PROVIDERS",
    "Exchanges",
    "Part",
    "Provider",
    "Reply",
    "Request",
    "Side",
    "assistant_message",
    "check_message",
    "digest",
    "keep_newest_markers",
    "leading_system_count",
    "marker_count",
    "parts_of",
    "readable",
    "rewrite",
    "side_of",
    "user_message",
    "with_note",
]
