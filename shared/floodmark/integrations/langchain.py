"""LangChain and LangGraph: `create_agent(model, tools, middleware=[FloodmarkMiddleware()])`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

from floodmark.client import RECALL_TOOL, AsyncClient, Client
from floodmark.client.fields import Terms
from floodmark.integrations._conversations import (
    RECALL_FUNCTION,
    Conversation,
    Conversations,
    fingerprint,
    refused_outright,
    task_id_for,
    usage_of,
)
from floodmark.integrations._extras import needing
from floodmark.jsontext import Json
from floodmark.providers.sdk import field_of

with needing("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime
    from langchain_core.exceptions import ContextOverflowError
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, SystemMessage, convert_to_messages
    from langchain_core.runnables import Runnable, RunnableBinding, RunnableLambda
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.config import get_config

    from floodmark.integrations._langchain_messages import restore, translate, translate_reply, without_recalls

__all__ = ["FloodmarkMiddleware"]

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class FloodmarkMiddleware(AgentMiddleware[Any, Any, Any]):
    """Sends the model a context that fits, and leaves the graph's state whole. List it last, nearest the model.

    The task is `task_id`, or else the graph's `thread_id`, or else a new one for each run.
    """

    def __init__(
        self, client: Client | AsyncClient | None = None, task_id: str | None = None, **terms: Unpack[Terms]
    ) -> None:
        self._conversations, self._task_id = Conversations(client, dict(terms)), task_id
        self.tools = [self._recall_tool()] if terms.get("recall_tool") else []

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        turn, run = self._turn(request), self._conversations.run
        run(turn.call.prepare())
        while True:
            try:
                response = handler(turn.governed())
            except Exception as error:
                if not (_is_refusal(error) and run(turn.call.recover(error))):
                    raise
            else:
                if not (turn.note(response) and run(turn.call.goes_on())):
                    return turn.shown(response)

    async def awrap_model_call(self, request: Request, handler: Callable[[Request], Awaitable[Response]]) -> Response:
        turn = self._turn(request)
        await turn.call.prepare()
        while True:
            try:
                response = await handler(turn.governed())
            except Exception as error:
                if not (_is_refusal(error) and await turn.call.recover(error)):
                    raise
            else:
                if not (turn.note(response) and await turn.call.goes_on()):
                    return turn.shown(response)

    def wrap(self, model: Runnable[Any, Any]) -> Runnable[Any, BaseMessage]:
        """For a graph's own node: a chat model, with its tools already bound, that is sent contexts that fit."""
        inner, settings = (model.bound, dict(model.kwargs)) if isinstance(model, RunnableBinding) else (model, {})

        def request_of(given: Any) -> Request:
            messages = convert_to_messages([given] if isinstance(given, str) else given)
            fields: Json = {"model": inner, "messages": messages, "state": {"messages": messages}}
            return ModelRequest(**fields, tools=settings.get("tools"), model_settings=settings)

        def options(request: Request) -> Json:
            bound = settings.get("tools") or []
            if not (added := request.tools[len(bound) :]):
                return request.model_settings
            # Binding puts a tool in the provider's own shape.
            formatted = field_of(request.model.bind_tools(added), "kwargs", "tools") or []
            return request.model_settings | {"tools": [*bound, *formatted]}

        def send(request: Request) -> Response:
            return ModelResponse([model.invoke(request.messages, **options(request))])

        async def send_async(request: Request) -> Response:
            return ModelResponse([await model.ainvoke(request.messages, **options(request))])

        def invoke(given: Any) -> BaseMessage:
            return self.wrap_model_call(request_of(given), send).result[0]

        async def invoke_async(given: Any) -> BaseMessage:
            return (await self.awrap_model_call(request_of(given), send_async)).result[0]

        return RunnableLambda(invoke, invoke_async, name="floodmark")

    def _turn(self, request: Request) -> "_Turn":
        messages = request.state["messages"] or request.messages
        return _Turn(self._conversations, self._conversation(messages), request)

    def _conversation(self, messages: Sequence[AnyMessage]) -> Conversation:
        config = get_config().get("configurable", {})
        # An agent that runs inside another graph shares its thread, but not its history.
        thread_id = None if "|" in config.get("checkpoint_ns", "") else config.get("thread_id")
        if name := self._task_id or (thread_id is not None and task_id_for(str(thread_id))):
            return self._conversations.named(name)
        spoken = (message for message in messages if not isinstance(message, SystemMessage))
        opening = [(message.id, message.text) for message in islice(spoken, 1)]
        return self._conversations.named(f"langchain-{fingerprint(str(config.get('thread_id')), opening)}")

    def _recall_tool(self) -> BaseTool:
        async def recall(runtime: ToolRuntime[Any, Any], ref: str = "", page: int = 1, query: str = "") -> str:
            task = self._conversation(runtime.state["messages"]).task
            return await task.answer_recall({"ref": ref, "page": page, "query": query})

        def recall_now(runtime: ToolRuntime[Any, Any], ref: str = "", page: int = 1, query: str = "") -> str:
            return str(self._conversations.run(recall(runtime, ref, page, query)))

        return StructuredTool.from_function(recall_now, recall, RECALL_TOOL, RECALL_FUNCTION["description"])


class _Turn:
    def __init__(self, conversations: Conversations, conversation: Conversation, request: Request) -> None:
        self._request, self._sent = request, conversation.translation.of(request.messages, translate)
        self._usages: list[Json] = []
        self._was_offered = False
        self._cap = _setting(request, "max_tokens", "max_completion_tokens", "max_output_tokens")
        system = request.system_message.content if request.system_message else None
        takes_tools = getattr(type(request.model), "bind_tools", None) not in (None, BaseChatModel.bind_tools)
        self.call = conversations.call(
            conversation,
            self._sent,
            serves=takes_tools and RECALL_TOOL not in map(_name, request.tools),
            model=_setting(request, "model_name", "model", "model_id"),
            max_output_tokens=self._cap,
            system=[_block(part) for part in system] if isinstance(system, list) else system,
            tools=[_schema(tool) for tool in request.tools if _name(tool) != RECALL_TOOL],
        )

    def governed(self) -> Request:
        request, call = self._request, self.call
        settings = dict(request.model_settings)
        if call.other_model:
            settings["model"] = call.other_model
        if (cap := call.other_output_cap) and cap != self._cap:
            fields = type(request.model).model_fields
            settings["max_output_tokens" if "max_output_tokens" in fields else "max_tokens"] = cap
        messages = restore(call.context.messages or [], self._sent, request.messages)
        offered = (call.context.tools or [])[-1:] if call.context.serves_recall else []
        self._was_offered |= bool(offered)
        return request.override(messages=messages, model_settings=settings, tools=[*request.tools, *offered])

    def note(self, response: Response) -> bool:
        """True if the call has to settle the reply."""
        reply = response.result[0] if response.result else None
        usage = usage_of(*(field_of(reply, "usage_metadata", name) for name in ("input_tokens", "output_tokens")))
        self._usages.append(usage or {})
        if self._was_offered and isinstance(reply, AIMessage):
            return self.call.note_message(translate_reply(reply), usage)
        self.call.succeeded(usage)
        return False

    def shown(self, response: Response) -> Response:
        if not (self._was_offered and response.result and isinstance(reply := response.result[0], AIMessage)):
            return response
        reply, (*earlier, _) = without_recalls(reply), self._usages
        if earlier and (usage := reply.usage_metadata):
            more = sum(each.get("completion_tokens", 0) for each in earlier)
            totals = {
                **usage,
                "output_tokens": usage["output_tokens"] + more,
                "total_tokens": usage["total_tokens"] + more,
            }
            metadata = reply.response_metadata | {"floodmark_rounds": self._usages}
            reply = reply.model_copy(update={"usage_metadata": totals, "response_metadata": metadata})
        return replace(response, result=[reply, *response.result[1:]])


def _is_refusal(error: Exception) -> bool:
    """An SDK raises ValueError for a tool that it will not send."""
    return isinstance(error, ContextOverflowError | ValueError) or refused_outright(error)


def _setting(request: Request, *names: str) -> Any:
    values = (field_of(holder, name) for holder in (request.model_settings, request.model) for name in names)
    return next((value for value in values if value and isinstance(value, str | int)), None)


def _block(part: str | Json) -> Json:
    return {"type": "text", "text": part} if isinstance(part, str) else part


def _name(tool: BaseTool | Json) -> Any:
    return field_of(tool, "name") or field_of(tool, "function", "name")


def _schema(tool: BaseTool | Json) -> Json:
    return tool if isinstance(tool, dict) else convert_to_openai_tool(tool)
