"""Text to vectors. The model loads in the background, and nothing but embedding waits for it."""

import asyncio
from collections.abc import Sequence

from floodmark_archiver.search.background import BackgroundModel
from floodmark_archiver.search.model import Model
from floodmark_archiver.search.segments import Array
from floodmark_archiver.search.threads import in_daemon_thread

# A query waits for the batch in progress, so batches are short.
_BATCH_TEXTS = 8


class Encoder(BackgroundModel):
    def __init__(self, name: str) -> None:
        super().__init__(Model(name), title=f"embedding model {name}", if_lacking="Recall is by keyword alone")
        self._one_batch = asyncio.Lock()

    async def loaded(self) -> None:
        """Raises a `FloodmarkError` if it cannot be."""
        await asyncio.wrap_future(self._loading)

    async def query(self, text: str) -> Array:
        vector: Array = (await self._encode([text], query=True))[0]
        return vector

    async def passages(self, texts: Sequence[str]) -> list[Array]:
        # A batch is padded to its longest text.
        order = sorted(range(len(texts)), key=lambda position: len(texts[position]))
        vectors: dict[int, Array] = {}
        for start in range(0, len(order), _BATCH_TEXTS):
            some = order[start : start + _BATCH_TEXTS]
            async with self._one_batch:
                vectors |= zip(some, await self._encode([texts[each] for each in some], query=False), strict=True)
        return [vectors[position] for position in range(len(texts))]

    async def _encode(self, texts: list[str], *, query: bool) -> Array:
        # Not in the loop's executor, which keyword search needs: this may wait for the model to load again.
        return await asyncio.wrap_future(in_daemon_thread(lambda: self._model.encode(texts, query=query)))
