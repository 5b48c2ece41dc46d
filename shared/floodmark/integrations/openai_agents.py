"""The OpenAI Agents SDK: `Agent(model=FloodmarkModel("gpt-4o", task_id="report-7"))`."""

import copy
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Unpack

from floodmark.client import RECALL_TOOL, AsyncClient, Client
from floodmark.client.calling import reply_async, stream_async
from floodmark.client.fields import Terms
from floodmark.integrations._conversations import RECALL_FUNCTION, Conversations, FrameworkCall
from floodmark.integrations._extras import needing
from floodmark.jsontext import Json
from floodmark.providers.sdk import field_of

with needing("openai-agents"):
    from agents import FunctionTool, Handoff, Model, ModelResponse, ModelSettings, MultiProvider, Tool
    from agents.items import TResponseStreamEvent

__all__ = ["FloodmarkModel"]


class FloodmarkModel(Model):
    """A model that is sent contexts that fit. The run's own items and its session stay whole.

    The SDK tells a model nothing of the conversation, so make one of these for each, and share the client.
    """

    def __init__(
        self, wrapped: Model | str, client: Client | AsyncClient | None = None, *, task_id: str, **terms: Unpack[Terms]
    ) -> None:
        self._wrapped = MultiProvider().get_model(wrapped) if isinstance(wrapped, str) else wrapped
        self.model = getattr(self._wrapped, "model", None)
        self._conversations = Conversations(client, dict(terms))
        self._conversation = self._conversations.named(task_id)
        self._had_tool = False

    @property
    def recall_tool(self) -> FunctionTool:
        """For the agent's `tools`, if its read-back is to be part of the run's items."""

        async def recall(_: Any, arguments: str) -> str:
            return await self._conversation.task.answer_recall(arguments)

        description, schema = RECALL_FUNCTION["description"], copy.deepcopy(RECALL_FUNCTION["parameters"])
        return FunctionTool(RECALL_TOOL, description, schema, recall, strict_json_schema=False)

    async def get_response(self, *arguments: Any, **options: Any) -> ModelResponse:
        call, send = await self._prepared("get_response", *arguments, **options)
        response: ModelResponse = await reply_async(call, send)
        return response

    async def stream_response(self, *arguments: Any, **options: Any) -> AsyncIterator[TResponseStreamEvent]:
        call, send = await self._prepared("stream_response", *arguments, **options)
        async with aclosing(stream_async(call, send(), send)) as events:
            async for event in events:
                yield event

    def get_retry_advice(self, request: Any) -> Any:
        return self._wrapped.get_retry_advice(request)

    async def close(self) -> None:
        await self._wrapped.close()

    def _get_request_settings(self, *arguments: Any, **options: Any) -> ModelSettings:
        return self._wrapped._get_request_settings(*arguments, **options)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._wrapped._cleanup_on_run_end(owner)

    async def _prepared(
        self,
        method: str,
        /,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: Any,
        handoffs: list[Handoff[Any, Any]],
        *arguments: Any,
        **options: Any,
    ) -> tuple[FrameworkCall, Callable[[], Any]]:
        schemas = [_schema(tool) for tool in tools if tool.name != RECALL_TOOL]
        schemas += [_function(to.tool_name, to.tool_description, to.input_json_schema) for to in handoffs]
        has_tool = any(tool.name == RECALL_TOOL for tool in tools)
        self._had_tool |= has_tool
        call = self._conversations.call(
            self._conversation,
            input,
            format="responses",
            model=self.model,
            max_output_tokens=model_settings.max_tokens,
            system=system_instructions,
            tools=schemas,
            serves=not has_tool,
            **({"recall_tool": has_tool} if self._had_tool else {}),
            previous_response_id=options.get("previous_response_id"),
            conversation=options.get("conversation_id"),
        )
        await call.prepare()

        def send() -> Any:
            model: Any = self._wrapped
            if call.other_model:
                model = copy.copy(model)
                model.model = call.other_model
            settings = replace(model_settings, max_tokens=call.other_output_cap or model_settings.max_tokens)
            settings = replace(settings, **call.closing_options)
            offered = [*tools, self.recall_tool] if call.context.serves_recall else tools
            given = (system_instructions, call.context.messages, settings, offered, output_schema, handoffs)
            return getattr(model, method)(*given, *arguments, **options)

        return call, send


def _schema(tool: Tool) -> Json:
    return _function(tool.name, field_of(tool, "description"), field_of(tool, "params_json_schema"))


def _function(name: str, description: str | None, parameters: Json | None) -> Json:
    return {"type": "function", "name": name, "description": description, "parameters": parameters}
