"""OpenAI's Responses."""

from collections.abc import Sequence
from typing import Any

from floodmark.jsontext import Json
from floodmark.providers.blocks import BlockFormat
from floodmark.providers.parts import Part
from floodmark.providers.sdk import object_at
from floodmark.providers.splicing import ResponsesSplice, Splice
from floodmark.providers.streams import KEEP_ALIVES, Stream
from floodmark.wire import Format


class Responses(BlockFormat):
    name: Format = "responses"
    history_field = "input"
    system_field: str | None = "instructions"
    output_fields: tuple[str, ...] = ("max_output_tokens",)
    unkept_options = {"store": False}
    replies_in_items = True
    _own_blocks = ("input_text", "output_text", "input_image", "input_file")

    def result(self, call: Part, text: str, *, failed: bool = False) -> Json:
        kind = call.tool if call.path is None else "custom_tool_call" if call.path == ("input",) else "function_call"
        return {"type": f"{kind}_output", "call_id": call.call_id, "output": text}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def held_history_field(self, body: Json) -> str | None:
        return next(filter(body.get, ("previous_response_id", "conversation")), None)

    def claims(self, body: Json, messages: Sequence[Any]) -> bool:
        return "input" in body or super().claims(body, messages)

    def splice(self, tool: str) -> Splice:
        return ResponsesSplice(tool)

    def stream(self) -> Stream:
        return _ResponsesStream(self.read_reply)

    def _system_field_for(self, system: Any) -> str | None:
        return None if isinstance(system, list) else self.system_field

    def _output(self, body: Json) -> tuple[list[Any], Any]:
        items = body.get("output")
        return items if isinstance(items, list) else [], object_at(body, "incomplete_details").get("reason")


class _ResponsesStream(Stream):
    def _take(self, event: Json) -> None:
        kind, response = event.get("type"), object_at(event, "response")
        if kind == "response.failed":
            self.error = self.error or {"error": response.get("error")}
            return
        self._count(event, response)
        self._ending = response.get("incomplete_details") or self._ending
        self.finished |= kind in ("response.completed", "response.incomplete")
        self.has_output |= kind not in (*KEEP_ALIVES, "response.created", "response.queued", "response.in_progress")
        if kind == "response.output_text.delta":
            self._texts.append(event.get("delta"))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._deltas.append(event)

    def _body(self) -> Json:
        items = {str(event.get("output_index")): event.get("item") for event in self._deltas}
        return {"output": list(items.values()), "incomplete_details": self._ending}
