"""Anthropic's Messages."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from floodmark import jsontext
from floodmark.jsontext import Json
from floodmark.providers.blocks import BlockFormat, blocks_of, type_of
from floodmark.providers.parts import Part
from floodmark.providers.sdk import object_at
from floodmark.providers.splicing import AnthropicSplice, Splice
from floodmark.providers.streams import KEEP_ALIVES, Stream, merged
from floodmark.wire import Format


class Anthropic(BlockFormat):
    name: Format = "anthropic"
    system_field: str | None = "system"
    output_fields: tuple[str, ...] = ("max_tokens",)
    requires_output_cap = True
    no_tool_choice = {"tool_choice": {"type": "none"}}
    _own_blocks = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document", "server_tool_use")

    def is_stub(self, message: Json) -> bool:
        return not message.get("content")

    def result(self, call: Part, text: str, *, failed: bool = False) -> Json:
        block = {"type": "tool_result", "tool_use_id": call.call_id, "content": text}
        return {"role": "user", "content": [block | {"is_error": True} if failed else block]}

    def split(self, message: Json) -> list[Json]:
        blocks = blocks_of(message)
        results = [{"role": "user", "content": [block]} for block in blocks if type_of(block) == "tool_result"]
        rest = [block for block in blocks if type_of(block) != "tool_result"]
        return [*results, message | {"content": rest}] if results else [message]

    def joined(self, messages: Sequence[Json]) -> list[Json]:
        blocks = [block for message in messages for block in blocks_of(message)]
        return [messages[-1] | {"content": blocks}] if len(messages) > 1 else list(messages)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def held_history_field(self, body: Json) -> str | None:
        return "thread" if object_at(body, "thread").get("type") == "continue" else None

    def claims(self, body: Json, messages: Sequence[Any]) -> bool:
        has_own_tools = any("input_schema" in tool for tool in body.get("tools") or ())
        return bool(body.get("system")) or has_own_tools or super().claims(body, messages)

    def splice(self, tool: str) -> Splice:
        return AnthropicSplice(tool)

    def stream(self) -> Stream:
        return _AnthropicStream(self.read_reply)

    def _output(self, body: Json) -> tuple[list[Any], Any]:
        return [{"role": "assistant", "content": body["content"]}] if "content" in body else [], body.get("stop_reason")


class _AnthropicStream(Stream):
    def _take(self, event: Json) -> None:
        kind, delta = event.get("type"), object_at(event, "delta")
        self._count(event, object_at(event, "message"))
        self._ending = delta.get("stop_reason") or self._ending
        self.finished |= kind == "message_stop" or bool(self._ending)
        self.has_output |= kind not in (*KEEP_ALIVES, "message_start")
        self._texts.append(delta.get("text"))
        if kind in ("content_block_start", "content_block_delta"):
            piece = {"citations": [delta["citation"]]} if "citation" in delta else delta
            self._deltas.append((object_at(event, "content_block") or piece) | {"index": event.get("index")})

    def _body(self) -> Json:
        blocks = merged([self._deltas])
        for block in blocks:
            with suppress(ValueError, RecursionError):  # The arguments are still coming, or there are none.
                block["input"] = jsontext.decode(str(block.pop("partial_json", "")))
        return {"content": blocks, "stop_reason": self._ending}
