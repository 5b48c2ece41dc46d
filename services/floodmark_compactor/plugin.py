"""Runs a summariser of the user's own, so that nothing it does holds up a step."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import islice
from typing import Any

from floodmark.history import SummaryLine
from floodmark.settings import Settings
from floodmark.strategies.summariser import Summariser, SummaryJob
from floodmark.summaries.checking import Source
from floodmark.summaries.sizing import thinned
from floodmark.summaries.writer import Notes

log = logging.getLogger("floodmark.compactor")

_MOST_LINES = 10_000


class PluginWriter:
    def __init__(self, settings: Settings, summariser: Summariser) -> None:
        self.name = getattr(summariser, "__name__", type(summariser).__name__)
        self._summariser, self._seconds = summariser, settings.summary_timeout_seconds
        self._slots = asyncio.Semaphore(settings.summary_concurrency)
        self._threads: set[threading.Thread] = set()
        self._most_threads = 2 * settings.summary_concurrency

    async def write(self, job: SummaryJob, source_tokens: int) -> Notes:
        if not job.passages:
            return Notes(failure="no_gain")
        async with self._slots:
            try:
                notes = await asyncio.wait_for(asyncio.wrap_future(self._start(job)), self._seconds)
            except TimeoutError:
                notes = Notes(failure="timeout")
        if notes.failure:
            log.warning("The summariser %s failed (%s). The ledger stands alone there.", self.name, notes.failure)
        return notes

    def _start(self, job: SummaryJob) -> Future[Notes]:
        """On a daemon thread: a call that hangs cannot be ended, and must not keep the process from exiting."""
        done: Future[Notes] = Future()
        done.set_running_or_notify_cancel()
        self._threads = {thread for thread in self._threads if thread.is_alive()}
        if len(self._threads) >= self._most_threads:
            done.set_result(Notes(failure="busy"))
            return done
        thread = threading.Thread(target=lambda: done.set_result(self._notes(job)), daemon=True)
        self._threads.add(thread)
        thread.start()
        return done

    def _notes(self, job: SummaryJob) -> Notes:
        source = Source(job)
        try:
            written = self._summariser(job)
            given: Iterable[Any] = asyncio.run(_awaited(written)) if inspect.isawaitable(written) else written
            lines = [SummaryLine.model_validate(line) for line in islice(given, _MOST_LINES)]
        except (Exception, SystemExit) as error:
            # The error's own text may quote the transcript.
            log.warning("The summariser %s raised %s.", self.name, type(error).__name__)
            return Notes(failure="raised")
        if not lines:
            return Notes(failure="empty")
        # Far more than could be kept is not worth checking.
        lines = thinned(lines, 4 * job.max_tokens)
        kept = source.check(lines)
        return Notes(kept, None if kept else "unfaithful" if lines else "overlong")


async def _awaited(written: Any) -> Any:
    return await written
