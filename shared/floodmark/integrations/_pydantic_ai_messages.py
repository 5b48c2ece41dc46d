"""Pydantic AI's messages to Chat Completions messages, and a context back again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    FileUrl,
    ImageUrl,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_core import to_json

from floodmark.integrations._translation import carried_by, carrying, changed_arguments, chat_call, source_of
from floodmark.jsontext import Json
from floodmark.recall_tool import RECALL_TOOL

_ROLES = {"system-prompt": "system", "user-prompt": "user", "retry-feedback": "user", "retry-prompt": "user"}


def translate(message: ModelMessage) -> list[Json]:
    if isinstance(message, ModelRequest):
        return [_request_message(message.parts[place]) for place in _spoken(message)]
    content = [_block(part, place) for place, part in enumerate(message.parts) if not isinstance(part, ToolCallPart)]
    calls = [chat_call(call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in message.tool_calls]
    return [{"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {})]


def restore(context: list[Json], sent: list[Json], originals: list[ModelMessage]) -> list[ModelMessage]:
    """Parts that hold the framework's own state, such as which tools were loaded, stay even if their message goes."""
    shown_of: dict[int, list[tuple[int, Json, Json]]] = {}
    notes_before: dict[int, list[Json]] = {}
    notes: list[Json] = []
    for shown in context:
        if source := source_of(shown, sent):
            origin, before = source
            shown_of.setdefault(origin, []).append((_order(before, sent), shown, before))
            notes_before.setdefault(origin, []).extend(notes)
            notes = []
        else:
            notes.append(shown)
    messages: list[ModelMessage] = []
    for origin, original in enumerate(originals):
        messages += map(_own, notes_before.get(origin, ()))
        if isinstance(original, ModelResponse):
            messages += [_response(original, shown, before) for _, shown, before in shown_of.get(origin, ())]
        elif parts := _request_parts(original, shown_of.get(origin, ())):
            messages.append(replace(original, parts=parts))
    return [*messages, *map(_own, notes)]


def translate_reply(reply: ModelResponse) -> Json:
    return carrying(translate(reply)[0], ModelMessagesTypeAdapter.dump_json([reply]).decode())


def without_recalls(reply: ModelResponse) -> ModelResponse:
    """And without the reasoning item before one, which a provider refuses once its follower has gone."""
    parts: list[Any] = []
    for part in reply.parts:
        if not (isinstance(part, ToolCallPart) and part.tool_name == RECALL_TOOL):
            parts.append(part)
            continue
        while parts and _is_reasoning_item(parts[-1]):
            parts.pop()
    return replace(reply, parts=parts) if len(parts) < len(reply.parts) else reply


def _is_reasoning_item(part: Any) -> bool:
    return isinstance(part, ThinkingPart) and (part.id or "").startswith("rs_")


def _role(part: Any) -> str | None:
    if isinstance(part, ToolReturnPart) or (part.part_kind == "retry-prompt" and part.tool_name):
        return "tool"
    return _ROLES.get(part.part_kind)


def _spoken(request: ModelRequest) -> list[int]:
    """The places of the parts that the model reads, results first as providers want them."""
    roles = [_role(part) for part in request.parts]
    return sorted((place for place, role in enumerate(roles) if role), key=lambda place: roles[place] != "tool")


def _order(message: Json, sent: list[Json]) -> int:
    """Among the messages made of one request."""
    origin, position = message["id"].split(":")
    first = int(position)
    while first and sent[first - 1]["id"].startswith(f"{origin}:"):
        first -= 1
    return int(position) - first


def _items(part: Any) -> str | Sequence[Any]:
    if isinstance(part, ToolReturnPart):
        text = part.model_response_str(wrap_if_error=False)
        return [text, *part.files] if part.files else text
    return part.content if isinstance(part, UserPromptPart) else _text(part.content)


def _request_message(part: Any) -> Json:
    role, items = _role(part), _items(part)
    content = items if isinstance(items, str) else [_block(item, place) for place, item in enumerate(items)]
    return {"role": role, "content": content} | ({"tool_call_id": part.tool_call_id} if role == "tool" else {})


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, bytes_mode="base64", serialize_unknown=True).decode()


def _block(item: Any, place: int) -> Json:
    """Its `id` is the item's place."""
    inner = getattr(item, "content", item)
    block: Json
    if _is_reasoning_item(item):
        # Not as thinking, which a compaction may leave out: the item that follows is refused without it.
        block = {"type": "reasoning", "summary": item.content, "encrypted_content": item.signature}
    elif isinstance(item, ThinkingPart):
        block = {"type": "thinking", "thinking": item.content, "signature": item.signature}
    elif isinstance(inner, BinaryContent | FileUrl):
        url = inner.data_uri if isinstance(inner, BinaryContent) else inner.url
        is_image = inner.is_image if isinstance(inner, BinaryContent) else isinstance(inner, ImageUrl)
        block = {"type": "image_url", "image_url": {"url": url}} if is_image else {"type": "file", "file_data": url}
    elif isinstance(item, str | TextPart) or getattr(item, "kind", None) == "text-content":
        block = {"type": "text", "text": inner}
    else:
        block = {"type": "other", "value": _text(getattr(item, "args", inner))}
    return block | {"id": place}


def _restored(blocks: list[Json], before: list[Json], items: Sequence[Any]) -> list[Any]:
    """The original of each block that is unchanged, and the text of each other one."""
    return [items[block["id"]] if block in before else block.get("text", "") for block in blocks]


def _request_parts(request: ModelRequest, shown: Sequence[tuple[int, Json, Json]]) -> list[Any]:
    spoken = _spoken(request)
    parts = {place: part for place, part in enumerate(request.parts) if place not in spoken}
    for order, now, before in shown:
        part: Any = request.parts[spoken[order]]
        if (content := now["content"]) != before["content"]:
            if not isinstance(content, str):
                content = _restored(content, before["content"], _items(part))
            if getattr(part, "tool_kind", None):
                part = ToolReturnPart(part.tool_name, content, part.tool_call_id)
            else:
                part = replace(part, content=content)
        parts[spoken[order]] = part
    return [parts[place] for place in sorted(parts)]


def _response(original: ModelResponse, shown: Json, before: Json) -> ModelResponse:
    if shown == before:
        return original
    parts: list[Any] = list(original.parts)
    if shown["content"] != before["content"]:
        parts = _response_parts(parts, shown["content"])
    arguments = changed_arguments(shown, before)
    for place, part in enumerate(parts):
        if isinstance(part, ToolCallPart) and part.tool_call_id in arguments:
            parts[place] = replace(part, args=arguments[part.tool_call_id])
    return replace(original, parts=parts)


def _response_parts(originals: list[Any], blocks: list[Json]) -> list[Any]:
    """In their order and with their ids, by which a provider pairs a reasoning item with what follows it."""
    kept = {block["id"]: block for block in blocks if "id" in block}
    parts = [
        replace(part, content=kept[place]["text"]) if isinstance(part, TextPart) else part
        for place, part in enumerate(originals)
        if place in kept or isinstance(part, ToolCallPart)
    ]
    end = next((place for place, part in enumerate(parts) if isinstance(part, ToolCallPart)), len(parts))
    return [*parts[:end], *(TextPart(block.get("text", "")) for block in blocks if "id" not in block), *parts[end:]]


def _own(message: Json) -> ModelMessage:
    if serialised := carried_by(message):
        reply: Any = ModelMessagesTypeAdapter.validate_json(serialised)[0]
        return _response(reply, message, translate(reply)[0])
    if message["role"] == "tool":
        return ModelRequest([ToolReturnPart(RECALL_TOOL, message["content"], message["tool_call_id"])])
    if message["role"] == "assistant":
        return ModelResponse([TextPart(message["content"])])
    return ModelRequest([UserPromptPart(message["content"])])
