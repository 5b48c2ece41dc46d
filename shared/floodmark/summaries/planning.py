"""Shares a model's window between the prompt, a piece of the range, and the answer."""

from dataclasses import dataclass, replace

from floodmark.strategies.summariser import SummaryJob
from floodmark.summaries import prompting
from floodmark.summaries.sizing import abridged, count

# Its tokenizer is not ours.
_WINDOW_SHARE = 0.8
_LEAST_PIECE_TOKENS, _MOST_PIECE_TOKENS = 200, 100_000
_LEAST_ANSWER_TOKENS = 40
_MOST_BACKGROUND_TOKENS = 500
_MOST_THINKING_TOKENS = 8192


@dataclass(frozen=True)
class Room:
    window: int
    max_output_tokens: int | None

    def cap(self, answer_tokens: int) -> int:
        """Models overshoot, references take room, and so does thinking."""
        generous = 2 * answer_tokens + min(self.window // 8, _MOST_THINKING_TOKENS)
        return min(generous, self.window // 4, self.max_output_tokens or generous)

    def answer_tokens(self, wanted: int) -> int:
        return max(min(wanted, self.cap(wanted) * 2 // 3), _LEAST_ANSWER_TOKENS)


@dataclass(frozen=True)
class Plan:
    room: Room
    background: str
    overhead_tokens: int
    """What each request takes besides its piece."""
    pieces: list[prompting.Piece]


def plan_for(job: SummaryJob, room: Room) -> Plan:
    background = abridged(job.instruction, min(job.max_tokens // 2, room.window // 20, _MOST_BACKGROUND_TOKENS))
    overhead = count(prompting.INSTRUCTIONS) + count(prompting.question(replace(job, passages=()), background))
    free = int(_WINDOW_SHARE * (room.window - room.cap(job.max_tokens))) - overhead
    pieces = prompting.pieces(job.passages, max(min(free, _MOST_PIECE_TOKENS), _LEAST_PIECE_TOKENS))
    return Plan(room, background, overhead, pieces)
