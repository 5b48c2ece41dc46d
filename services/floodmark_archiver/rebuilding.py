"""Rebuilds the indexes from the log. Searches use the old keyword index until the new one replaces it."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, closing, suppress

from floodmark.errors import Rejected
from floodmark.history import TaskKey
from floodmark.jsontext import Json
from floodmark.settings import Settings
from floodmark.tasks.records import ACTIVITY, Cursor, Records, cursor_row, dump, space_of
from floodmark_archiver.reading import read_log
from floodmark_archiver.retention import undo_if_deleted
from floodmark_archiver.search import meaning
from floodmark_archiver.search.keywords import ARCHIVER, KeywordIndex, segment_rows, texts_of
from floodmark_archiver.search.meaning import EMBEDDER, Meaning
from floodmark_archiver.search.vectors import Vectors

_PAGE_TASKS = 1000
_LEASE_POLL_SECONDS = 0.05


async def reindex(settings: Settings, records: Records) -> int:
    """Rebuilds every task's keywords, and its vectors if semantic recall is on. Says how many tasks."""
    keywords, done = KeywordIndex(records, settings.recall_cache_bytes), 0
    with ExitStack() as stack:
        vectors = stack.enter_context(closing(Vectors(settings)))
        semantic = None
        if meaning.wanted(settings):
            await vectors.ping()
            semantic = Meaning(settings, records, vectors)
            stack.enter_context(closing(semantic.encoder)).start()
            await semantic.encoder.loaded()
        async for key in _every_task(records):
            with suppress(Rejected):
                await _rebuild_keywords(records, keywords, key)
                if semantic:
                    await _rebuild_vectors(records, semantic, key, vectors.collection_name)
                done += 1
            await undo_if_deleted(records, key)
        if semantic:
            await vectors.drop_other_models()
    return done


async def _every_task(records: Records) -> AsyncIterator[TaskKey]:
    """Listed first, the latest first. A task that steps meanwhile jumps to the front, so listing is repeated."""
    members: dict[str, None] = {}
    for _ in range(2):
        skip = 0
        while page := await records.store.ranked(ACTIVITY, skip=skip, limit=_PAGE_TASKS, reverse=True):
            members |= dict.fromkeys(member for member, _ in page)
            skip += len(page)
    for member in members:
        yield TaskKey.from_member(member)


async def _rebuild_keywords(records: Records, keywords: KeywordIndex, key: TaskKey) -> None:
    memo: Json = {"indexed": 0, "segments": []}
    rows: dict[str, bytes | None] = {}
    format = (await records.existing(key)).terms.format
    while True:
        row, cursor = await _idle_cursor(records, key, ARCHIVER)
        end = cursor.memo.get("indexed", 0)
        async for messages in read_log(records, key, memo["indexed"], end):
            await keywords.add(key, texts_of(format, messages), memo, rows)
        memo["indexed"] = end
        replacing = dict.fromkeys(segment_rows(cursor.memo)) | rows
        if await _commit(records, key, ARCHIVER, row, Cursor(step=cursor.step, memo=cursor.memo | memo), replacing):
            return


async def _rebuild_vectors(records: Records, semantic: Meaning, key: TaskKey, collection: str) -> None:
    state = await records.existing(key)
    await semantic.embed(key, state.terms.format, 0, end := state.next_seq)
    while True:
        row, cursor = await _idle_cursor(records, key, EMBEDDER)
        memo: Json = {"collection": collection, "embedded": end, "build": uuid.uuid4().hex}
        if cursor.memo.get("collection") == collection:
            memo["embedded"] = max(end, cursor.memo["embedded"])
        memo["indexed"] = max(end, cursor.memo.get("indexed", 0))
        if await _commit(records, key, EMBEDDER, row, Cursor(step=cursor.step, memo=memo), {}):
            return


async def _idle_cursor(records: Records, key: TaskKey, follower: str) -> tuple[bytes | None, Cursor]:
    while True:
        [row] = await records.store.read(space_of(key), [cursor_row(follower)])
        if (cursor := Cursor.model_validate_json(row or b"{}")).leased_until <= time.time():
            return row, cursor
        await asyncio.sleep(_LEASE_POLL_SECONDS)


async def _commit(
    records: Records, key: TaskKey, follower: str, before: bytes | None, cursor: Cursor, rows: dict[str, bytes | None]
) -> bool:
    """False if a running archiver has moved the cursor since."""
    name, state = cursor_row(follower), await records.existing(key)
    return await records.annotate(key, state, {**rows, name: dump(cursor)}, expect={name: before})
