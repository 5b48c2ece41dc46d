"""`task.call`: prepare, call the model, note its usage, and recover."""

import inspect
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from floodmark.client.context import Context
from floodmark.client.fields import STEP_FIELDS, History
from floodmark.errors import Rejected, Unavailable
from floodmark.jsontext import Json
from floodmark.providers import PROVIDERS, Provider
from floodmark.providers.recovery import Failure, HeldEvents, Recovery
from floodmark.providers.sdk import describe_error

Run = Callable[[Coroutine[Any, Any, Any]], Any]

# Any SDK's names are taken, since the task's format may not be known before its context is.
_OUTPUT_FIELDS = [name for each in PROVIDERS.values() for name in reversed(each.output_fields)]
_STEP_NAMES: dict[str | None, str] = dict.fromkeys(_OUTPUT_FIELDS, "max_output_tokens")
_STEP_NAMES |= {each.system_field: "system" for each in PROVIDERS.values()}
_STEP_NAMES |= {each.history_field: "messages" for each in PROVIDERS.values()}
_HELD_HISTORY_FIELDS = [name for each in PROVIDERS.values() for name in each.held_history_fields]


class Steps(NamedTuple):
    """What a call needs of its task."""

    prepare: Callable[..., Awaitable[Context]]
    report: Callable[[Context, Json], Awaitable[Context]]
    measure: Callable[[Context, float, Any], None]


class ModelCall:
    """One call of the model, through however many attempts."""

    context: Context

    def __init__(self, steps: Steps, messages: History | None, arguments: Json) -> None:
        self._steps, self._recovery, self._began = steps, Recovery(), 0.0
        self._output_field = next((name for name in _OUTPUT_FIELDS if name in arguments), None)
        arguments = {_STEP_NAMES.get(name, name): value for name, value in arguments.items()}
        self._messages = arguments.pop("messages", messages)
        self._fields = {name: value for name, value in arguments.items() if name in STEP_FIELDS}
        self._options = {name: value for name, value in arguments.items() if name not in STEP_FIELDS}
        if held := next(filter(self._options.get, _HELD_HISTORY_FIELDS), None):
            problem = f"With '{held}' the provider holds the history, where Floodmark cannot shorten it."
            raise Rejected("invalid_field", f"{problem} Pass the whole history instead.")

    async def prepare(self) -> None:
        self.context = await self._steps.prepare(self._messages, **self._fields)
        self._began = time.monotonic()

    @property
    def provider(self) -> Provider:
        return PROVIDERS[self.context.format or "openai"]

    def request(self) -> Json:
        return self.context._request(self._output_field) | self._usage_options() | self._options

    def watch(self) -> HeldEvents:
        return HeldEvents(self.provider.stream(), hide_usage=bool(self._usage_options()))

    def succeeded(self, usage: Any) -> None:
        self._steps.measure(self.context, time.monotonic() - self._began, usage)

    async def recover(self, error: Exception | Failure, watch: HeldEvents | None = None) -> bool:
        """Whether to try again, with a new `context`. Raises `Paused` if nothing smaller is left to try."""
        if isinstance(error, Exception):
            if not (described := describe_error(error)) or (watch and watch.stream.error):
                return False
            error = (watch.failure if watch else Failure)(**described)
        if not self.context.passed_through:
            # The provider's own error says more than a failure to report it.
            with suppress(Unavailable, Rejected):
                self.context, self._began = await self._steps.report(self.context, error.report), time.monotonic()
                diagnosis = self.context.diagnosis
                return self._recovery.resends(error, curable=bool(diagnosis and diagnosis.retry))
        return False

    def _usage_options(self) -> Json:
        options = self.provider.usage_options
        wanted = self._options.get("stream") and not self.context.shadow and self._options.keys().isdisjoint(options)
        return options if wanted else {}


def call_sync(call: ModelCall, create: Callable[..., Any], run: Run) -> Any:
    run(call.prepare())
    reply = attempt_sync(call, lambda: create(**call.request()), run)
    if inspect.iscoroutine(reply):
        reply.close()
        raise TypeError("This function is asynchronous. Call it through a task of an AsyncClient.")
    if isinstance(reply, Iterator):
        return _stream_sync(call, reply, lambda: create(**call.request()), run)
    call.succeeded(call.provider.read_reply(reply).usage)
    return reply


def attempt_sync(call: ModelCall, send: Callable[[], Any], run: Run) -> Any:
    while True:
        try:
            return send()
        except Exception as error:
            if not run(call.recover(error)):
                raise


def _stream_sync(call: ModelCall, events: Any, send: Callable[[], Any], run: Run) -> Generator[Any, None, None]:
    while True:
        watch = call.watch()
        try:
            for event in events:
                if (failure := watch.take(event)) and run(call.recover(failure)):
                    break
                yield from watch.release()
            else:
                yield from watch.release(ended=True)
                if not watch.stream.error:
                    call.succeeded(watch.stream.usage)
                return
        except Exception as error:
            if not run(call.recover(error, watch)):
                raise
        finally:
            if hasattr(events, "close"):
                events.close()
        events = attempt_sync(call, send, run)


async def call_async(call: ModelCall, create: Callable[..., Any]) -> Any:
    await call.prepare()
    reply = await attempt_async(call, lambda: create(**call.request()))
    if isinstance(reply, AsyncIterator):
        return stream_async(call, reply, lambda: create(**call.request()))
    call.succeeded(call.provider.read_reply(reply).usage)
    return reply


async def attempt_async(call: ModelCall, send: Callable[[], Any]) -> Any:
    while True:
        try:
            reply = send()
            return await reply if inspect.isawaitable(reply) else reply
        except Exception as error:
            if not await call.recover(error):
                raise


async def stream_async(call: ModelCall, events: Any, send: Callable[[], Any]) -> AsyncGenerator[Any, None]:
    while True:
        watch = call.watch()
        try:
            async for event in events:
                if (failure := watch.take(event)) and await call.recover(failure):
                    break
                for shown in watch.release():
                    yield shown
            else:
                for shown in watch.release(ended=True):
                    yield shown
                if not watch.stream.error:
                    call.succeeded(watch.stream.usage)
                return
        except Exception as error:
            if not await call.recover(error, watch):
                raise
        finally:
            if close := getattr(events, "aclose", None) or getattr(events, "close", None):
                await close()
        events = await attempt_async(call, send)
