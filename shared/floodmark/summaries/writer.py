"""Has a model write the lines of a block, within limits of time and price. It never raises."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

from floodmark.catalogue import find_model
from floodmark.history import SummaryLine
from floodmark.settings import Settings
from floodmark.strategies.summariser import SummaryJob
from floodmark.summaries import prompting
from floodmark.summaries.answers import Answer, Model
from floodmark.summaries.checking import Source
from floodmark.summaries.parsing import lines_of
from floodmark.summaries.prompting import Piece
from floodmark.summaries.sizing import abridged, count

log = logging.getLogger("floodmark.compactor")

_UNKNOWN_WINDOW = 8192
# Its tokenizer is not ours.
_WINDOW_SHARE = 0.8
_LEAST_PIECE_TOKENS, _MOST_PIECE_TOKENS = 200, 100_000
_MOST_PIECES = 64
_LEAST_ANSWER_TOKENS = 40
_MOST_BACKGROUND_TOKENS = 500
_MOST_THINKING_TOKENS = 8192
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
        self._window = window or (spec.window if spec else _UNKNOWN_WINDOW)
        self._most_output_tokens = min(self._window // 4, (spec and spec.max_output_tokens) or self._window)
        self._price_ratio = price_ratio
        self._piece_tokens = _MOST_PIECE_TOKENS
        self._slots = asyncio.Semaphore(settings.summary_concurrency)
        self._resting_until, self._resting_for = 0.0, ""

    async def write(self, job: SummaryJob, source_tokens: int) -> Notes:
        background, overhead, pieces = await asyncio.to_thread(self._plan, job)
        read = sum(piece.tokens + overhead for piece in pieces)
        pays = prompting.pays(source_tokens - job.max_tokens, read, job.max_tokens, self._price_ratio)
        if not pays or not 0 < len(pieces) <= _MOST_PIECES:
            return Notes(failure="no_gain")
        notes = Notes()
        notes.failure = await self._in_turn(notes, job, background, pieces)
        if notes.failure:
            kept = "Part of its notes is used." if notes.lines else "The ledger stands alone for this range."
            cure = _CURES.get(notes.failure, "") if self.name == self._settings.summary_model else ""
            log.warning("The summary model failed (%s). %s %s", notes.failure, kept, cure)
        return notes

    def _plan(self, job: SummaryJob) -> tuple[str, int, list[Piece]]:
        """The background, the tokens that each request takes besides its piece, and the pieces."""
        background = abridged(job.instruction, min(job.max_tokens // 2, self._window // 20, _MOST_BACKGROUND_TOKENS))
        empty = prompting.question(SummaryJob((), job.instruction, job.max_tokens), background)
        overhead = count(prompting.INSTRUCTIONS) + count(empty)
        room = int(_WINDOW_SHARE * (self._window - self._cap(job.max_tokens))) - overhead
        room = max(min(room, self._piece_tokens), _LEAST_PIECE_TOKENS)
        return background, overhead, prompting.pieces(job.passages, room)

    def _cap(self, wanted_tokens: int) -> int:
        """Models overshoot, references take room, and so does thinking."""
        return min(2 * wanted_tokens + min(self._window // 8, _MOST_THINKING_TOKENS), self._most_output_tokens)

    async def _in_turn(self, notes: Notes, job: SummaryJob, background: str, pieces: list[Piece]) -> str | None:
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
                failure = await asyncio.wait_for(self._ask(notes, job, background, deque(pieces)), seconds)
            except TimeoutError:
                failure = "timeout"
            if failure in ("timeout", "rate_limit", "unavailable"):
                # The blocks that wait behind this one would only meet the same.
                self._resting_until, self._resting_for = time.monotonic() + _REST_SECONDS, failure
            return failure
        finally:
            self._slots.release()

    async def _ask(self, notes: Notes, job: SummaryJob, background: str, pieces: deque[Piece]) -> str | None:
        failure, limit, left = None, self._piece_tokens, job.max_tokens
        while pieces:
            share = pieces[0].tokens / sum(piece.tokens for piece in pieces)
            piece = pieces.popleft()
            wanted = min(max(int(left * share), _LEAST_ANSWER_TOKENS), self._most_output_tokens * 2 // 3)
            part = SummaryJob(piece.shown, job.instruction, wanted)
            question = prompting.question(part, background)
            answer = await self._model.ask(prompting.INSTRUCTIONS, question, self._cap(wanted))
            notes.input_tokens += answer.input_tokens
            notes.output_tokens += answer.output_tokens
            if answer.failure == "overflow":
                if (limit := piece.tokens // 2) < _LEAST_PIECE_TOKENS:
                    return "overflow"
                rest = [passage for each in (piece, *pieces) for passage in each.originals]
                pieces = deque(await asyncio.to_thread(prompting.pieces, rest, limit))
                continue
            if answer.failure in _CURES:
                return answer.failure
            # Its window is smaller than was thought, and this size is now known to fit.
            self._piece_tokens, left = min(self._piece_tokens, limit), left - wanted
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
