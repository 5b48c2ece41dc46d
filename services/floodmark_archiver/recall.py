"""Answers recall: a search, or a reference to read back."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from floodmark import jsontext
from floodmark.errors import Rejected
from floodmark.history import TaskKey, TaskState, ref_of
from floodmark.tasks.paging import read_page
from floodmark.tasks.records import Records, memory_index
from floodmark.wire import Error, Format, Hit, RecallQuery, RecallReply, RecallRequest
from floodmark_archiver.reading import read_bodies
from floodmark_archiver.search.corpus import Shelf
from floodmark_archiver.search.keywords import KeywordIndex
from floodmark_archiver.search.meaning import Meaning
from floodmark_archiver.search.passages import searchable
from floodmark_archiver.search.ranking import Found, rank
from floodmark_archiver.search.terms import query_terms

_QUERY_CHARACTERS = 4000
_TASKS_AT_ONCE = 16
# Past this, keywords answer alone. Backfill has a deadline of its own to meet.
_MEANING_SECONDS, _BACKFILL_MEANING_SECONDS = 3.0, 0.15


class _Source(NamedTuple):
    key: TaskKey
    state: TaskState
    shelf: Shelf


class Recaller:
    def __init__(self, records: Records, keywords: KeywordIndex, meaning: Meaning | None, memory_tasks: int) -> None:
        self._records, self._keywords, self._meaning, self._memory_tasks = records, keywords, meaning, memory_tasks

    async def answer(self, request: RecallRequest) -> RecallReply:
        reply, key = RecallReply(request_id=request.request_id), TaskKey(request.tenant, request.task_id)
        try:
            if request.ref and not request.search:
                reply.page = await read_page(self._records, key, request.ref, request.page)
            elif request.search and not request.ref:
                reply.hits = await self._search(key, request, request.search)
            else:
                raise Rejected("invalid_field", "Give either 'search' or 'ref'.")
        except Rejected as refusal:
            reply.error = Error(code=refusal.code, message=refusal.message)
        return reply

    async def _search(self, key: TaskKey, request: RecallRequest, search: RecallQuery) -> list[Hit]:
        if search.since and search.until and search.since > search.until:
            raise Rejected("invalid_field", "Field 'since' is later than 'until'. Swap them.")
        state = await self._records.existing(key)
        branch = state.searched
        if request.before is not None:
            branch = branch.prefix(branch.count_below(request.before))
        exclude = [seq for seq in request.exclude if 0 <= seq < state.next_seq]
        sources = [_Source(key, state, Shelf(await self._keywords.segments(key), branch.spans, exclude))]
        if state.terms.memory_id and not search.own_task_only:
            sources += await self._sharing(key, state.terms.memory_id)
        query = _shortened(search.query)
        if self._meaning:
            seconds = _BACKFILL_MEANING_SECONDS if request.relevant_only else _MEANING_SECONDS
            await self._meaning.compare(query, {source.key: source.shelf for source in sources}, seconds)
        found = await asyncio.to_thread(
            lambda: rank(
                [source.shelf for source in sources],
                query_terms(query),
                limit=search.limit,
                since=search.since.timestamp() if search.since else -inf,
                until=search.until.timestamp() if search.until else inf,
                relevant_only=request.relevant_only,
            )
        )
        hits: list[Hit] = []
        for shelf in {each.shelf for each in found}:
            # A task may be deleted at any moment.
            with suppress(Rejected):
                hits += await self._hits(sources[shelf], [each for each in found if each.shelf == shelf])
        return sorted(hits, key=lambda hit: -hit.score)

    async def _sharing(self, key: TaskKey, memory_id: str) -> list[_Source]:
        index = memory_index(key.tenant, memory_id)
        members = await self._records.store.ranked(index, limit=self._memory_tasks, reverse=True)
        others = [other for member, _ in members if (other := TaskKey.from_member(member)) != key]
        sources: list[_Source | None] = []
        for start in range(0, len(others), _TASKS_AT_ONCE):
            sources += await asyncio.gather(
                *(self._source(k, memory_id) for k in others[start : start + _TASKS_AT_ONCE])
            )
        return [source for source in sources if source]

    async def _source(self, key: TaskKey, memory_id: str) -> _Source | None:
        # The store's index is a hint, and the task's state the truth.
        with suppress(Rejected):
            if (state := await self._records.existing(key)).terms.memory_id == memory_id:
                return _Source(key, state, Shelf(await self._keywords.segments(key), state.searched.spans))
        return None

    async def _hits(self, source: _Source, found: Sequence[Found]) -> list[Hit]:
        seqs, state = [each.seq for each in found], source.state
        entries = await self._records.entries(source.key, seqs)
        bodies = await read_bodies(self._records, source.key, seqs)
        texts = await asyncio.to_thread(_passages, state.terms.format, bodies, found)
        return [
            Hit(
                task_id=source.key.task_id,
                index=state.last.frame.head_length + state.branch.count_below(each.seq),
                ref=ref_of(each.seq),
                at=datetime.fromtimestamp(entry.at, UTC),
                role=entry.side,
                text=text,
                score=each.score,
            )
            for each, entry, text in zip(found, entries, texts, strict=True)
        ]


def _passages(format: Format, bodies: Sequence[bytes], found: Sequence[Found]) -> list[str]:
    texts = (searchable(format, jsontext.decode(body)) for body in bodies)
    return [text[each.start : each.end].strip() for text, each in zip(texts, found, strict=True)]


def _shortened(query: str) -> str:
    """An instruction with a file pasted into it says what it wants at one end."""
    if len(query) > _QUERY_CHARACTERS:
        query = f"{query[: _QUERY_CHARACTERS // 2]}\n{query[-_QUERY_CHARACTERS // 2 :]}"
    return str(jsontext.well_formed(query))
