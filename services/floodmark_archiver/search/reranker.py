"""A cross-encoder in a process of its own, so that no step's recall queues behind it."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import Future

from floodmark.errors import FloodmarkError
from floodmark_archiver.search.model import Model
from floodmark_archiver.search.threads import in_daemon_thread

log = logging.getLogger("floodmark.archiver")


class Reranker:
    def __init__(self, name: str) -> None:
        self._name, self._model, self._closed = name, Model(name, "rerank"), False
        self._loading: Future[None] = Future()
        self._turn = asyncio.Lock()

    def start(self) -> None:
        self._loading = in_daemon_thread(self._load)

    def close(self) -> None:
        self._closed = True
        self._model.close()

    @property
    def ready(self) -> bool:
        return self._loading.done() and not self._loading.exception()

    async def logits(self, query: str, passages: Sequence[str], deadline: float) -> list[float] | None:
        """None if the model fails, or has not answered by `deadline` on the loop's clock."""
        try:
            async with asyncio.timeout_at(deadline):
                await self._turn.acquire()
                scoring = asyncio.wrap_future(in_daemon_thread(lambda: self._model.score(query, list(passages))))
                # The turn lasts as long as the work, so that nothing piles up behind a search that gave up.
                scoring.add_done_callback(self._end_turn)
                return await asyncio.shield(scoring)
        except (TimeoutError, FloodmarkError) as error:
            log.warning("A search was not reranked: %s", str(error) or "the model took too long.")
            return None

    def _end_turn(self, scoring: asyncio.Future[list[float]]) -> None:
        self._turn.release()
        if not scoring.cancelled():
            scoring.exception()  # Or asyncio logs a failure that nobody waited for.

    def _load(self) -> None:
        try:
            self._model.load()
        except FloodmarkError as error:
            if not self._closed:
                log.error("Searches are not reranked until a restart. %s", error)
            raise
        log.info("The rerank model %s is ready.", self._name)
