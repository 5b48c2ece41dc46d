"""Pydantic AI: `Agent(model, capabilities=[FloodmarkCapability()])`."""

import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from floodmark.client import RECALL_TOOL, AsyncClient, Client
from floodmark.client.fields import Terms
from floodmark.integrations._conversations import (
    RECALL_FUNCTION,
    Conversation,
    Conversations,
    FrameworkCall,
    refused_outright,
    task_id_for,
    usage_of,
)
from floodmark.integrations._extras import needing
from floodmark.jsontext import Json

with needing("pydantic-ai"):
    from pydantic_ai import FunctionToolset, ModelResponse, RetryModelRequest, RunContext, Tool, ToolDefinition
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.models import ModelRequestContext, infer_model

    from floodmark.integrations._pydantic_ai_messages import restore, translate, translate_reply, without_recalls

__all__ = ["FloodmarkCapability"]


class FloodmarkCapability(AbstractCapability[Any]):
    """Sends the model a context that fits, and leaves the run's message history whole.

    The task is `task_id`, or else the run's `conversation_id`.
    """

    _call: FrameworkCall
    _sent: list[Json]
    _recovering = _was_offered = False

    def __init__(
        self, client: Client | AsyncClient | None = None, task_id: str | None = None, **terms: Unpack[Terms]
    ) -> None:
        super().__init__()
        self._conversations, self._task_id = Conversations(client, dict(terms)), task_id

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        async def recall(ctx: RunContext[Any], ref: str = "", page: int = 1, query: str = "") -> str:
            return await self._conversation(ctx).task.answer_recall({"ref": ref, "page": page, "query": query})

        if not self._conversations.terms.get("recall_tool"):
            return None
        return FunctionToolset([Tool(recall, name=RECALL_TOOL, description=RECALL_FUNCTION["description"])])

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> Any:
        request, model = request_context, request_context.model
        if not self._recovering:
            await self._prepare(self._conversation(ctx), request)
        self._recovering = False
        if (shown := self._call.context.messages or []) != self._sent:
            request = replace(request, messages=restore(shown, self._sent, request.messages))
        if self._call.context.serves_recall:
            self._was_offered, parameters = True, request.model_request_parameters
            schema, description = copy.deepcopy(RECALL_FUNCTION["parameters"]), RECALL_FUNCTION["description"]
            tool = ToolDefinition(
                name=RECALL_TOOL, description=description, parameters_json_schema=schema, strict=False
            )
            parameters = replace(parameters, function_tools=[*parameters.function_tools, tool])
            request = replace(request, model_request_parameters=parameters)
        if cap := self._call.other_output_cap:
            request = replace(request, model_settings={**(request.model_settings or {}), "max_tokens": cap})
        if (name := self._call.other_model) and name != model.model_name:
            # The same provider, and so the same address and key.
            moved = type(model)(name, provider=model.provider) if model.provider else infer_model(name)  # type: ignore[call-arg, arg-type]
            request = replace(request, model=moved)
        return request

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        usage = usage_of(response.usage.input_tokens, response.usage.output_tokens)
        if not self._was_offered:
            self._call.succeeded(usage)
            return response
        if self._call.note_message(translate_reply(response), usage) and await self._call.goes_on():
            self._recovering = True
            raise RetryModelRequest
        return without_recalls(response)

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if (refused_outright(error) or not request_context.streaming) and await self._call.recover(error):
            self._recovering = True
            raise RetryModelRequest
        raise error

    def _conversation(self, ctx: RunContext[Any]) -> Conversation:
        return self._conversations.named(self._task_id or task_id_for(str(ctx.conversation_id or ctx.run_id)))

    async def _prepare(self, conversation: Conversation, request: ModelRequestContext) -> None:
        parameters = request.model_request_parameters
        settings: Json = {**(request.model.settings or {}), **(request.model_settings or {})}
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in parameters.declared_tool_defs.values()
            if tool.name != RECALL_TOOL
        ]
        self._was_offered = False
        self._sent = conversation.translation.of(request.messages, translate)
        self._call = self._conversations.call(
            conversation,
            self._sent,
            # `run_stream` lets no hook ask again, and a hook cannot tell it from other streams.
            serves=not request.streaming and RECALL_TOOL not in parameters.tool_defs,
            model=request.model.model_name,
            max_output_tokens=settings.get("max_tokens"),
            system="\n\n".join(part.content for part in parameters.instruction_parts or ()) or None,
            tools=[{"type": "function", "function": tool} for tool in tools],
        )
        await self._call.prepare()
