"""OpenAI's Chat Completions, and the many servers that speak it."""

import re
from typing import Any

from floodmark.jsontext import Json
from floodmark.providers.blocks import BlockFormat
from floodmark.providers.bodies import Request
from floodmark.providers.parts import Part
from floodmark.providers.sdk import object_at
from floodmark.providers.splicing import ChatSplice, Splice
from floodmark.providers.streams import KEEP_ALIVES, Stream, merged
from floodmark.wire import Format

# OpenAI's reasoning models refuse `max_tokens`, and many compatible servers know no other name.
_OPENAI_MODEL = re.compile(r"(?:^|[/.:])(?:gpt-(?!oss)|chatgpt-|codex-|o\d)")


class Chat(BlockFormat):
    name: Format = "openai"
    output_fields: tuple[str, ...] = ("max_completion_tokens", "max_tokens")
    usage_options = {"stream_options": {"include_usage": True}}
    _error_heading = b""

    def result(self, call: Part, text: str, *, failed: bool = False) -> Json:
        if call.path and call.path[0] == "function_call":
            return {"role": "function", "name": call.tool, "content": text}
        return {"role": "tool", "tool_call_id": call.call_id, "content": text}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def splice(self, tool: str) -> Splice:
        return ChatSplice(tool)

    def stream(self) -> Stream:
        return _ChatStream(self.read_reply)

    def _cap_field(self, request: Request) -> str:
        return "max_completion_tokens" if _OPENAI_MODEL.search(request.model or "") else "max_tokens"

    def _output(self, body: Json) -> tuple[list[Any], Any]:
        if not isinstance(choices := body.get("choices"), list) or not choices or not isinstance(choices[0], dict):
            return [], None
        message = {"role": "assistant", "content": None} | object_at(choices[0], "message")
        return [message], "refusal" if message.get("refusal") else choices[0].get("finish_reason")


class _ChatStream(Stream):
    def _take(self, event: Json) -> None:
        self._count(event)
        self.last_was_only_usage = bool(event.get("usage")) and not event.get("choices")
        if not isinstance(choices := event.get("choices"), list):
            self.has_output |= event.get("type") not in KEEP_ALIVES
            return
        for choice in filter(lambda each: isinstance(each, dict), choices):
            delta = object_at(choice, "delta")
            self.finished |= bool(choice.get("finish_reason"))
            self.has_output |= any(value for name, value in delta.items() if name != "role")
            if not choice.get("index"):
                self._texts.append(delta.get("content"))
                self._deltas.append(delta)
                self._ending = choice.get("finish_reason") or self._ending

    def _body(self) -> Json:
        return {"choices": [{"message": merged(self._deltas), "finish_reason": self._ending}]}
