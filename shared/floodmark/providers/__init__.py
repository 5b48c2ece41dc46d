"""All that Floodmark knows of model APIs, with no I/O. A format is one module, and one row of `PROVIDERS`."""

from floodmark.providers.anthropic import Anthropic
from floodmark.providers.bodies import Reply, Request
from floodmark.providers.chat import Chat
from floodmark.providers.matching import digest
from floodmark.providers.parts import Part
from floodmark.providers.port import Provider
from floodmark.providers.responses import Responses
from floodmark.providers.sides import Side, leading_system_count
from floodmark.wire import Format

PROVIDERS: dict[Format, Provider] = {"openai": Chat(), "anthropic": Anthropic(), "responses": Responses()}

__all__ = ["PROVIDERS", "Part", "Provider", "Reply", "Request", "Side", "digest", "leading_system_count"]
