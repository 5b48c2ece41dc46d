"""The tool with which an agent searches its own past, or reads a reference back."""

from floodmark.jsontext import Json
from floodmark.providers import PROVIDERS
from floodmark.wire import Format

RECALL_TOOL = "floodmark_recall"
READ_BACK_HEADER = "[Floodmark read-back "

_DESCRIPTION = (
    "Get back earlier messages that were shortened or left out of this conversation. "
    "Give `ref` (like fm:12 or fm:12-40) to read the originals page by page, or `query` to search them."
)
_PARAMETERS = {
    "type": "object",
    "properties": {"ref": {"type": "string"}, "page": {"type": "integer"}, "query": {"type": "string"}},
}


def with_recall_tool(format: Format, tools: list[Json] | None) -> list[Json]:
    tool = PROVIDERS[format].tool(RECALL_TOOL, _DESCRIPTION, _PARAMETERS)
    # A caller may send back the tools of an earlier context.
    return tools if tools and tool in tools else [*(tools or []), tool]
