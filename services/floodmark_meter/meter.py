"""Answers steps: commit, then publish. Any replica can take any step, since the store decides who was first."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from floodmark import telemetry
from floodmark.errors import Rejected, Unavailable
from floodmark.history import StepRecord, TaskKey, rendering
from floodmark.providers import marker_count
from floodmark.settings import Settings
from floodmark.tasks.ports import Recall
from floodmark.tasks.records import Records, version_of
from floodmark.tasks.showing import show_again
from floodmark.wire import DEFAULT_TENANT, Context, Step
from floodmark_meter.alignment import common_length
from floodmark_meter.concluding import conclude
from floodmark_meter.governing import Result
from floodmark_meter.live import Live, Loader, messages_of
from floodmark_meter.situation import Situation, situate
from floodmark_meter.weighing import weigh

# A step this large is worked on in a thread, so that other tasks' steps go on.
LARGE_STEP_BYTES = 256 << 10
_ATTEMPTS = 20


@dataclass
class Answer:
    context: Context
    record: StepRecord | None
    """To be published, the first time and on a repeat alike. None if the step changed nothing."""


async def _inline(function: Callable[..., Result], /, *arguments: Any) -> Result:
    return function(*arguments)


class Meter:
    def __init__(self, settings: Settings, records: Records, recall: Recall) -> None:
        self._settings, self._records, self._recall = settings, records, recall
        least_bytes = settings.cache_bytes // settings.cached_tasks
        self._cache: LRUCache[TaskKey, Live] = LRUCache(
            settings.cache_bytes, lambda live: min(max(live.size_bytes, least_bytes), settings.cache_bytes)
        )
        self._queues: dict[TaskKey, tuple[asyncio.Lock, int]] = {}

    async def answer(self, step: Step, *, size_bytes: int = 0, delivery_id: str | None = None) -> Answer:
        """Raises `Rejected`. `delivery_id` stands in for a missing `step_id` when the bus delivers a step again."""
        key = TaskKey(step.tenant or DEFAULT_TENANT, step.task_id)
        step_id = f"step/{step.step_id}" if step.step_id else delivery_id and f"delivery/{delivery_id}"
        async with self._turn_of(key):
            live = self._cache.get(key)
            # The usual step needs no read: its commit is refused if the cached state was stale.
            if live and step.messages and step.offset == live.state.next_offset:
                try:
                    if answer := await self._attempt(key, step, step_id, live, size_bytes, is_checked=False):
                        return answer
                except (Rejected, Unavailable):
                    pass
            for _ in range(_ATTEMPTS):
                live = await self._current(key)
                if live and step_id and (record := await self._records.step_with_id(key, step_id)):
                    return Answer(await self._again(key, record, live), record)
                if answer := await self._attempt(key, step, step_id, live, size_bytes, is_checked=True):
                    return answer
        raise Unavailable("Other writers kept changing this task. Send the step again.")

    @asynccontextmanager
    async def _turn_of(self, key: TaskKey) -> AsyncIterator[None]:
        lock, waiting = self._queues.get(key) or (asyncio.Lock(), 0)
        self._queues[key] = lock, waiting + 1
        try:
            async with lock:
                yield
        finally:
            if (waiting := self._queues.pop(key)[1] - 1) > 0:
                self._queues[key] = lock, waiting

    async def _current(self, key: TaskKey) -> Live | None:
        held = self._cache.pop(key, None)
        live = await Loader(self._records, key, held).live()
        if live:
            self._cache[key] = live
        return live

    async def _attempt(
        self, key: TaskKey, step: Step, step_id: str | None, live: Live | None, size_bytes: int, *, is_checked: bool
    ) -> Answer | None:
        """None if the task changed meanwhile."""
        started = time.perf_counter()
        run = asyncio.to_thread if size_bytes > LARGE_STEP_BYTES else _inline
        here = await situate(key, step, live, self._settings, self._records, run)
        if live and not here.changes_anything:
            if not is_checked or await self._records.version(key) != version_of(live.state):
                return None
            context = await self._again(key, live.state.last, live)
            context.step_id, context.diagnosis = step.step_id, context.diagnosis if step.provider_error else None
            return Answer(context, None)
        if live and (record := await self._late_original(here)):
            return Answer(await self._again(key, record, live), record)
        decision = await weigh(here, self._records, self._recall, run)
        commit, after, draft = await run(conclude, here, decision, 1000 * (time.perf_counter() - started))
        commit.step_id = step_id
        if not await self._records.commit(key, here.state, commit):
            return None
        self._cache[key], record = after, commit.state.last
        telemetry.record_outcome(record.outcome)
        if here.is_shadow:
            return Answer(await self._untouched(here, record), record)
        messages = messages_of(record.frame, here.fixed, draft) if rendering.wants_messages(record) else None
        context = rendering.context_of(record, here.fixed.shown, messages)
        if messages is not None and step.delta and step.parent:
            previous = live.last_messages() if live and here.parent is live.state.last else None
            is_prefix = previous is not None and messages[: len(previous)] == previous
            context.keep = len(previous) if previous and is_prefix else common_length(previous or (), messages)
            context.messages = messages[context.keep :]
        return Answer(context, record)

    async def _late_original(self, here: Situation) -> StepRecord | None:
        """The step that this one repeats, if it has no ids and its history stops just where that step's did."""
        if not (here.may_be_late and here.kept and here.state and here.terms == here.state.terms):
            return None
        [record] = await self._records.steps(here.key, [here.kept.step])
        frame, outcome = record.frame, record.outcome
        is_same = frame.branch == here.draft.branch and here.fixed.is_in(frame)
        return (
            record
            if is_same and outcome.status == "ok" and not frame.final and (outcome.mode == "shadow") == here.is_shadow
            else None
        )

    async def _again(self, key: TaskKey, record: StepRecord, live: Live) -> Context:
        if record.outcome.step == live.state.steps and (messages := live.last_messages()) is not None:
            return rendering.context_of(record, live.fixed.shown, messages)
        return await show_again(self._records, record)

    async def _untouched(self, here: Situation, record: StepRecord) -> Context:
        step, parent = here.step, here.parent
        wants_delta = step.delta and step.parent is not None and rendering.wants_messages(record)
        if step.messages and not step.offset and rendering.wants_messages(record):
            context = rendering.context_of(record, here.fixed.shown, step.messages)
            context.keep = 0 if wants_delta else None
            return context
        # Cache markers that the caller has since moved would add up in a delta.
        if (
            wants_delta
            and parent
            and parent.outcome.mode == "shadow"
            and not parent.frame.final
            and not marker_count(step.messages)
        ):
            follows = parent.frame.branch.extended(*record.outcome.appended) == record.frame.branch
            if follows and parent.frame.head == record.frame.head:
                new = step.messages[len(step.messages) - len(here.new) :]
                context = rendering.context_of(record, here.fixed.shown, new)
                context.keep = parent.frame.next_offset
                return context
        context = await show_again(self._records, record)
        context.keep = 0 if wants_delta else None
        return context
