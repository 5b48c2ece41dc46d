"""The headers with which a coding agent names its conversation."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

from floodmark.providers.blocks import tool_name
from floodmark_gateway.proxy.reading import Reading

WORKING = "thread:working"
"""A row that a thread has once any of its requests has offered tools."""

_AGENTS = (b"claude-cli/", b"codex", b"opencode/")


@dataclass(frozen=True)
class Thread:
    id: bytes
    sub_agent: str | None
    of_known_agent: bool
    """Such an agent offers tools whenever it works on its task."""


def thread_of(headers: Mapping[str, bytes]) -> Thread | None:
    get, is_known = headers.get, headers.get("user-agent", b"").startswith(_AGENTS)
    # Other clients put many conversations under opencode's earlier header.
    opencode = get("x-opencode-session-id") or get("x-opencode-session") or (is_known and get("x-session-affinity"))
    sub_agent: bytes | None
    if get("x-claude-code-session-id") or get("x-claude-code-agent-id"):
        sub_agent = get("x-claude-code-agent-id")
        name = b"%b %b" % (get("x-claude-code-session-id", b""), sub_agent or b"")
    elif name := get("thread-id", b""):
        sub_agent = name if get("session-id", name) != name else None
    elif opencode:
        name = opencode
        sub_agent = name if get("x-opencode-parent-session-id") or get("x-parent-session-id") else None
    else:
        return None
    return Thread(name, quote(sub_agent, safe="")[:64] if sub_agent else None, is_known)


def thread_rows(reading: Reading) -> list[str]:
    """The first names the line of work that a request is on. An agent keeps its tools when it compacts, but may not
    keep its system prompt; its side requests have other tools or none.
    """
    tools = reading.envelope.request.tools or _tools_in_head(reading)
    if not (isinstance(tools, list) and tools and isinstance(first := tools[0], dict)):
        return [f"thread:prompt:{reading.preamble_digest}"]
    name = tool_name(first) or first.get("type")
    return [f"thread:tool:{quote(str(name)[:64], errors='replace')}", WORKING]


def has_replies(reading: Reading) -> bool:
    return any(map(reading.has_reply_at, range(reading.length)))


def _tools_in_head(reading: Reading) -> object:
    """Codex sends them as its first item."""
    return reading.messages(0, 1)[0].get("tools") if reading.head_length else None
