"""A model that loads in the background, while searches go on without it."""

import logging
from concurrent.futures import Future

from floodmark.errors import FloodmarkError
from floodmark_archiver.search.model import Model
from floodmark_archiver.search.threads import in_daemon_thread

log = logging.getLogger("floodmark.archiver")


class BackgroundModel:
    def __init__(self, model: Model, *, title: str, if_lacking: str) -> None:
        self._model, self._title, self._if_lacking, self._closed = model, title, if_lacking, False
        self._loading: Future[None] = Future()

    def start(self) -> None:
        self._loading = in_daemon_thread(self._load)

    def close(self) -> None:
        self._closed = True
        self._model.close()

    @property
    def ready(self) -> bool:
        return self._loading.done() and not self._loading.exception()

    def _load(self) -> None:
        try:
            self._model.load()
        except FloodmarkError as error:
            if not self._closed:
                log.error("%s until a restart. %s", self._if_lacking, error)
            raise
        log.info("The %s is ready.", self._title)
