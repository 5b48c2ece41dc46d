"""A gateway on loopback, and an agent that talks to it through the official SDKs."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import anthropic
import httpx
import openai

from floodmark_host.bootstrap import Host
from tests.support.histories import exchange, tool_schema, user
from tests.support.provider import MockProvider
from tests.support.running import hosted_gateway

SYSTEM = "You are a careful agent."
TASK = "Audit the warehouse logs. Never delete a file."


@dataclass
class Gateway:
    runtime: Host
    url: str
    http: httpx.AsyncClient
    provider: MockProvider | None = None

    @property
    def gate(self):
        return self.runtime.gateway.state.gate

    async def step(self, task_id="t", headers=None, **fields):
        fields = {"task_id": task_id, "window": 4000, "messages": [user("openai", TASK)]} | fields
        return await self.http.post("/v1/steps", json=fields, headers=headers)

    async def pause(self, task_id="t", **fields):
        context = (await self.step(task_id, messages=[user("openai", log(0, lines=400))], **fields)).json()
        assert context["status"] == "paused"
        return context

    async def run(self, task_id="t", steps=20, lines=30, **fields):
        """A tool loop that outgrows its window. Gives the history and each context."""
        history, contexts = [user("openai", TASK)], []
        for number in range(steps):
            contexts.append((await self.step(task_id, messages=history, **fields)).json())
            history = history + exchange("openai", "read", {"target": f"{number}.log"}, log(number, lines))
        return history[:-2], contexts

    async def json(self, path, **options):
        return (await self.http.get(path, **options)).raise_for_status().json()

    async def tasks(self):
        return (await self.json("/v1/tasks"))["tasks"]


@asynccontextmanager
async def gateway(services=("meter",), **settings):
    async with (
        hosted_gateway(services, **settings) as (runtime, url),
        httpx.AsyncClient(base_url=url, trust_env=False, verify=False, timeout=120) as http,
    ):
        yield Gateway(runtime, url, http)


@asynccontextmanager
async def proxy(provider=None, **settings):
    with provider or MockProvider() as provider:
        async with gateway(**{"upstream_url": provider.openai_url, "proxy_window": 4000} | settings) as running:
            running.provider = provider
            yield running


def log(number, lines=30):
    return "\n".join(f"shelf {number}-{line} holds {number * 31 + line} crates of spare parts" for line in range(lines))


class Agent:
    """Keeps its whole history, as the SDKs give it back, and knows nothing of Floodmark but a base URL."""

    def __init__(self, format, url, *, key="provider-key", headers=None, task=TASK, max_retries=0, **request):
        self.format, self.history, self.shown = format, [user(format, task)], []
        options = {"api_key": key, "default_headers": headers, "max_retries": max_retries}
        self.request = {"model": "mock-model", "tools": [tool_schema(format, "read")]}
        if format == "anthropic":
            self.sdk = anthropic.AsyncAnthropic(base_url=url, **options)
            self.request |= {"system": SYSTEM, "max_tokens": 300}
        else:
            self.sdk = openai.AsyncOpenAI(base_url=f"{url}/v1", **options)
            if format == "openai":
                self.history.insert(0, {"role": "system", "content": SYSTEM})
            self.request |= {"max_tokens": 300} if format == "openai" else {"instructions": SYSTEM}
        self.request = {name: value for name, value in (self.request | request).items() if value is not None}

    async def ask(self, *, stream=False, **request):
        """One model call. Its reply joins the history, and the ids of its tool calls are returned."""
        self.shown = []
        return await getattr(self, f"_{self.format}")(stream, self.request | request)

    async def turn(self, text, **options):
        """Asks, and gives `text` as each call's result, or else as the user's next words."""
        calls = await self.ask(**options)
        if not calls:
            self.history.append(user(self.format, text))
        elif self.format == "anthropic":
            results = [{"type": "tool_result", "tool_use_id": call, "content": text} for call in calls]
            self.history.append({"role": "user", "content": results})
        elif self.format == "openai":
            self.history += [{"role": "tool", "tool_call_id": call, "content": text} for call in calls]
        else:
            self.history += [{"type": "function_call_output", "call_id": call, "output": text} for call in calls]

    async def _openai(self, stream, request):
        completions = self.sdk.chat.completions
        if stream:
            message, calls = {"role": "assistant"}, {}
            async for chunk in await completions.create(messages=self.history, stream=True, **request):
                for choice in chunk.choices:
                    self.shown.append(choice.delta.content or "")
                    for piece in choice.delta.tool_calls or []:
                        function = {"name": piece.function.name, "arguments": ""}
                        call = calls.setdefault(piece.index, {"id": piece.id, "type": "function", "function": function})
                        call["function"]["arguments"] += piece.function.arguments
            message |= {"content": "".join(self.shown)} | ({"tool_calls": list(calls.values())} if calls else {})
        else:
            reply = await completions.create(messages=self.history, **request)
            message = reply.choices[0].message.model_dump(exclude_none=True)
            self.shown.append(message.get("content", ""))
        self.history.append(message)
        return [call["id"] for call in message.get("tool_calls", [])]

    async def _anthropic(self, stream, request):
        if stream:
            async with self.sdk.messages.stream(messages=self.history, **request) as events:
                async for text in events.text_stream:
                    self.shown.append(text)
                reply = await events.get_final_message()
        else:
            reply = await self.sdk.messages.create(messages=self.history, **request)
            self.shown += [block.text for block in reply.content if block.type == "text"]
        self.history.append({"role": "assistant", "content": [b.model_dump(exclude_none=True) for b in reply.content]})
        return [block.id for block in reply.content if block.type == "tool_use"]

    async def _responses(self, stream, request):
        reply = await self.sdk.responses.create(input=self.history, stream=stream, **request)
        if stream:
            async for event in reply:
                if event.type == "response.output_text.delta":
                    self.shown.append(event.delta)
            reply = event.response
        else:
            self.shown.append(reply.output_text)
        self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        return [item.call_id for item in reply.output if item.type == "function_call"]
