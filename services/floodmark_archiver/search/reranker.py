"""A cross-encoder in a process of its own, so that no step's recall queues behind it."""

import asyncio
import logging
from collections.abc import Sequence

from floodmark.errors import FloodmarkError
from floodmark_archiver.search.background import BackgroundModel
from floodmark_archiver.search.model import Model
from floodmark_archiver.search.threads import in_daemon_thread

log = logging.getLogger("floodmark.archiver")


class Reranker(BackgroundModel):
    def __init__(self, name: str) -> None:
        super().__init__(Model(name, "rerank"), title=f"rerank model {name}", if_lacking="Searches are not reranked")
        self._turn = asyncio.Lock()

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
