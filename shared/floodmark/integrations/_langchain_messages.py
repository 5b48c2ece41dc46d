"""LangChain's messages to Chat Completions messages, and a context back again."""

import json
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from floodmark.integrations._translation import carried_by, carrying, changed_arguments, chat_call, source_of
from floodmark.jsontext import Json
from floodmark.providers.sdk import field_of
from floodmark.recall_tool import RECALL_TOOL

# A provider's own copies of `tool_calls`, each with its field for the arguments.
_CALL_BLOCKS = {"tool_use": "input", "tool_call": "args", "invalid_tool_call": "args", "function_call": "arguments"}


def translate(message: AnyMessage) -> list[Json]:
    content = message.content
    if isinstance(message, ToolMessage):
        return [{"role": "tool", "tool_call_id": message.tool_call_id, "content": content}]
    if not isinstance(message, AIMessage):
        role = "system" if isinstance(message, SystemMessage) else getattr(message, "role", "user")
        return [{"role": role, "content": content}]
    chat: Json = {"role": "assistant", "content": content}
    if isinstance(content, list):
        chat["content"] = [block for block in content if not _is_call(block)]
    calls = [chat_call(c["id"], c["name"], json.dumps(c["args"], ensure_ascii=False)) for c in message.tool_calls]
    if calls := calls + [chat_call(c["id"], c["name"], c["args"] or "") for c in message.invalid_tool_calls]:
        chat["tool_calls"] = calls
    if isinstance(reasoning := message.additional_kwargs.get("reasoning_content"), str):
        chat["reasoning_content"] = reasoning
    return [chat]


def restore(context: list[Json], sent: list[Json], originals: list[AnyMessage]) -> list[AnyMessage]:
    messages: list[AnyMessage] = []
    for shown in context:
        if source := source_of(shown, sent):
            origin, before = source
            messages.append(originals[origin] if shown == before else _changed(originals[origin], shown, before))
        elif serialised := carried_by(shown):
            reply = AIMessage.model_validate_json(serialised)
            messages.append(_changed(reply, shown, translate(reply)[0]))
        elif shown["role"] == "tool":
            messages.append(ToolMessage(shown["content"], tool_call_id=shown["tool_call_id"], name=RECALL_TOOL))
        else:
            messages.append((AIMessage if shown["role"] == "assistant" else HumanMessage)(shown["content"]))
    return messages


def translate_reply(reply: AIMessage) -> Json:
    fields = {"content", "tool_calls", "invalid_tool_calls", "additional_kwargs", "response_metadata", "id"}
    return carrying(translate(reply)[0], reply.model_dump_json(include=fields, fallback=str))


def without_recalls(reply: AIMessage) -> AIMessage:
    """And without the reasoning item before one, which a provider refuses once its follower has gone."""
    update: Json = {
        name: [call for call in getattr(reply, name) if call["name"] != RECALL_TOOL]
        for name in ("tool_calls", "invalid_tool_calls")
    }
    if all(len(calls) == len(getattr(reply, name)) for name, calls in update.items()):
        return reply
    blocks: list[Any] = []
    for block in reply.content if isinstance(reply.content, list) else ():
        if not (_is_call(block) and field_of(block, "name") == RECALL_TOOL):
            blocks.append(block)
        elif blocks and field_of(blocks[-1], "type") == "reasoning":
            blocks.pop()
    extras = {name: value for name, value in reply.additional_kwargs.items() if name != "tool_calls"}
    content = blocks if isinstance(reply.content, list) else reply.content
    return reply.model_copy(update=update | {"content": content, "additional_kwargs": extras})


def _changed(original: AnyMessage, shown: Json, before: Json) -> AnyMessage:
    if not isinstance(original, AIMessage):
        return original.model_copy(update={"content": shown["content"]})
    arguments, content = changed_arguments(shown, before), original.content
    if shown["content"] != before["content"]:
        blocks = [block for block in content if _is_call(block)]
        content = [*shown["content"], *blocks] if blocks else shown["content"]
    extras = {name: value for name, value in original.additional_kwargs.items() if name != "tool_calls"}
    update = {
        "content": content if isinstance(content, str) else [_block_with(arguments, block) for block in content],
        "tool_calls": [_call_with(arguments, call, call["id"], "args") for call in original.tool_calls],
        "invalid_tool_calls": [_call_with(arguments, call, call["id"], "args") for call in original.invalid_tool_calls],
        "additional_kwargs": extras | {name: shown[name] for name in shown.keys() & {"reasoning_content"}},
    }
    return original.model_copy(update=update)


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _CALL_BLOCKS


def _block_with(arguments: dict[str, str], block: Any) -> Any:
    if not _is_call(block):
        return block
    return _call_with(arguments, block, block.get("call_id") or block.get("id"), _CALL_BLOCKS[block["type"]])


def _call_with(arguments: dict[str, str], call: Any, call_id: str | None, field: str) -> Any:
    if call_id not in arguments:
        return call
    return {**call, field: arguments[call_id] if isinstance(call.get(field), str) else json.loads(arguments[call_id])}
