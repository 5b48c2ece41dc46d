"""Has a model write the lines of a block, within limits of time and price. It never raises."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Protocol

from floodmark.catalogue import find_model
from floodmark.history import SummaryLine
from floodmark.settings import Settings
from floodmark.strategies.summariser import SummaryJob
from floodmark.summaries import prompting
from floodmark.summaries.answers import Answer, Model
from floodmark.summaries.checking import Source
from floodmark.summaries.parsing import lines_of
from floodmark.summaries.planning import Plan, Room, plan_for

log = logging.getLogger("floodmark.compactor")

_UNKNOWN_WINDOW, _LEAST_WINDOW = 8192, 1024
_MOST_PIECES = 64
_REST_SECONDS = 10
_CURES = {
    "unauthorised": "Check FLOODMARK_SUMMARY_API_KEY.",
    "not_found": "Check FLOODMARK_SUMMARY_URL and FLOODMARK_SUMMARY_MODEL.",
    "unavailable": "Check FLOODMARK_SUMMARY_URL and FLOODMARK_SUMMARY_API_KEY.",
    "bad_request": "Check FLOODMARK_SUMMARY_MODEL and FLOODMARK_SUMMARY_PARAMETERS.",
    "rate_limit": "Lower FLOODMARK_SUMMARY_CONCURRENCY.",
    "timeout": "Use a faster model, or raise FLOODMARK_SUMMARY_TIMEOUT_SECONDS.",
}


@dataclass
class Notes:
    lines: list[SummaryLine] = field(default_factory=list)
    """Checked, but not yet thinned."""
    failure: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0


class Writer(Protocol):
    name: str

    async def write(self, job: SummaryJob, source_tokens: int) -> Notes: ...


class ModelWriter:
    def __init__(self, settings: Settings, name: str, model: Model, *, window: int | None, price_ratio: float) -> None:
        self.name, self._settings, self._model = name, settings, model
        spec = find_model(name, settings.models)
        self._room = Room(
            window or (spec.window if spec else _UNKNOWN_WINDOW), spec.max_output_tokens if spec else None
        )
        self._price_ratio = price_ratio
        self._slots = asyncio.Semaphore(settings.summary_concurrency)
        self._resting_until, self._resting_for = 0.0, ""

    async def write(self, job: SummaryJob, source_tokens: int) -> Notes:
        plan = await asyncio.to_thread(plan_for, job, self._room)
        read = sum(piece.tokens + plan.overhead_tokens for piece in plan.pieces)
        pays = prompting.pays(source_tokens - job.max_tokens, read, job.max_tokens, self._price_ratio)
        if not pays or not 0 < len(plan.pieces) <= _MOST_PIECES:
            return Notes(failure="no_gain")
        notes = Notes()
        notes.failure = await self._in_turn(notes, job, plan)
        if notes.failure:
            kept = "Part of its notes is used." if notes.lines else "The ledger stands alone for this range."
            cure = _CURES.get(notes.failure, "") if self.name == self._settings.summary_model else ""
            log.warning("The summary model failed (%s). %s %s", notes.failure, kept, cure)
        return notes

    async def _in_turn(self, notes: Notes, job: SummaryJob, plan: Plan) -> str | None:
        seconds = self._settings.summary_timeout_seconds
        if not await self._model.open():
            return "unauthorised"
        try:
            await asyncio.wait_for(self._slots.acquire(), seconds)
        except TimeoutError:
            return "busy"
        try:
            if time.monotonic() < self._resting_until:
                return self._resting_for
            try:
                failure = await asyncio.wait_for(self._ask(notes, job, plan), seconds)
            except TimeoutError:
                failure = "timeout"
            if failure in ("timeout", "rate_limit", "unavailable"):
                # The blocks that wait behind this one would only meet the same.
                self._resting_until, self._resting_for = time.monotonic() + _REST_SECONDS, failure
            return failure
        finally:
            self._slots.release()

    async def _ask(self, notes: Notes, job: SummaryJob, plan: Plan) -> str | None:
        failure, left, pieces = None, job.max_tokens, deque(plan.pieces)
        while pieces:
            share = pieces[0].tokens / sum(piece.tokens for piece in pieces)
            piece = pieces.popleft()
            part = SummaryJob(piece.shown, job.instruction, plan.room.answer_tokens(int(left * share)))
            cap = plan.room.cap(part.max_tokens)
            answer = await self._model.ask(prompting.INSTRUCTIONS, prompting.question(part, plan.background), cap)
            notes.input_tokens += answer.input_tokens
            notes.output_tokens += answer.output_tokens
            if answer.failure == "overflow":
                if (window := (plan.overhead_tokens + piece.tokens + cap) // 2) < _LEAST_WINDOW:
                    return "overflow"
                rest = replace(job, passages=[passage for each in (piece, *pieces) for passage in each.originals])
                plan = await asyncio.to_thread(plan_for, rest, replace(plan.room, window=window))
                pieces = deque(plan.pieces)
                continue
            if answer.failure in _CURES:
                return answer.failure
            # If its window is smaller than was thought, this size is now known to fit.
            self._room = min(self._room, plan.room, key=lambda room: room.window)
            left -= part.max_tokens
            lines, fault = await asyncio.to_thread(_checked, answer, part)
            notes.lines += lines
            failure = fault or failure
        return failure


def _checked(answer: Answer, job: SummaryJob) -> tuple[list[SummaryLine], str | None]:
    """The lines that stand, or why none does."""
    if answer.failure not in (None, "cut_off"):
        return [], answer.failure
    lines = lines_of(answer.text.rpartition("\n")[0] if answer.failure else answer.text)
    if not lines:
        return [], answer.failure or ("unstructured" if answer.text.strip() else "empty")
    kept = Source(job).check(lines)
    return kept, None if kept else "unfaithful"
