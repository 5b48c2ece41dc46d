"""Follows each task's summary requests, and stores a block for each."""

import asyncio
import time
from functools import partial

from floodmark import telemetry
from floodmark.bus import SUMMARIES, Bus
from floodmark.history import Summary, quoted, ref_of
from floodmark.providers import PROVIDERS
from floodmark.settings import Settings
from floodmark.tasks.follower import Batch, Follower
from floodmark.tasks.records import Cursor, Records, block_row, cursor_row, dump, space_of
from floodmark.wire import SummaryRequest
from floodmark_compactor.extraction import extract
from floodmark_compactor.packing import count, pack
from floodmark_compactor.turns import turns_of
from floodmark_compactor.writer import Notes, Writer

_NAME = "compactor"


class Compactor:
    def __init__(self, settings: Settings, records: Records, bus: Bus, *, eager: bool = False) -> None:
        self._records = records
        self._writer = Writer(settings, settings.summary_model) if settings.summary_model else None
        self._at_once = settings.summary_concurrency if self._writer else 1
        self._follower = Follower(
            records, bus, _NAME, self._handle, topic=SUMMARIES, linger_seconds=0 if eager else 0.01
        )

    async def start(self) -> None:
        await self._follower.start()

    async def stop(self) -> None:
        await self._follower.stop()
        if self._writer:
            await self._writer.close()

    def alive(self) -> bool:
        return self._follower.alive()

    async def _handle(self, batch: Batch) -> None:
        asked = {
            (request.first, request.last): (request, step.outcome.mode == "govern")
            for step in batch.steps
            for request in step.outcome.summary_requests
        }
        if not asked:
            return
        for block in await self._records.blocks(batch.key, list(asked)):
            del asked[block.first, block.last]
        owner = (await self._records.cursor(batch.key, _NAME)).owner
        waiting = iter(asked.values())

        async def work() -> None:
            for request, governed in waiting:
                if not await self._is_live(batch, request):
                    continue
                block = await self._summarise(batch, request, self._writer if governed else None)
                if not await self._is_live(batch, request):
                    continue
                if not await self._commit(batch, owner, block):
                    return
                telemetry.record_block(block)

        # Each worker is let finish, so that one's failure does not waste what another has paid for.
        for ended in await asyncio.gather(*(work() for _ in range(self._at_once)), return_exceptions=True):
            if ended and not await self._records.tombstone(batch.key):
                raise ended

    async def _is_live(self, batch: Batch, request: SummaryRequest) -> bool:
        return (await self._records.existing(batch.key)).branch.position(request.last) is not None

    async def _summarise(self, batch: Batch, request: SummaryRequest, writer: Writer | None) -> Summary:
        entries = await self._records.entries_between(batch.key, request.first, request.last)
        bodies = await self._records.bodies(batch.key, [entry.seq for entry in entries])
        messages = [(entry.seq, entry.side, bodies[entry.seq]) for entry in entries]
        turns = await asyncio.to_thread(turns_of, PROVIDERS[batch.state.terms.format], messages)
        # A meter in this process would otherwise wait 5 ms for the interpreter, each time that it needs it.
        found = await asyncio.to_thread(extract, turns, rest=partial(time.sleep, 0))
        notes = await writer.write(turns, found.language, request) if writer else Notes()
        times = [entry.at for entry in entries]
        framed = partial(quoted, "summary", ref=ref_of(request.first, request.last), since=min(times), until=max(times))
        text = await asyncio.to_thread(pack, found, request.max_tokens, framed, notes.items)
        return Summary(
            first=request.first,
            last=request.last,
            text=text,
            summariser=writer.model if writer and notes.items else "extractive",
            source_tokens=request.source_tokens,
            tokens=count(text),
            model_input_tokens=notes.input_tokens,
            model_output_tokens=notes.output_tokens,
            failure=None if notes.items else notes.failure,
        )

    async def _commit(self, batch: Batch, owner: str | None, block: Summary) -> bool:
        """At once and not with the batch, so that no block waits for a slower one. False if the lease is lost."""
        lease_row, row = cursor_row(_NAME), block_row(block.first, block.last)
        while True:
            lease, written = await self._records.store.read(space_of(batch.key), [lease_row, row])
            if written or not lease or not owner or Cursor.model_validate_json(lease).owner != owner:
                return False
            # Refused also if the lease has just been renewed.
            if await self._records.annotate(batch.key, batch.state, {row: dump(block)}, expect={lease_row: lease}):
                return True
