"""The messages that no compaction folds."""

from dataclasses import dataclass
from typing import Self

from floodmark.history.view import OWN_MESSAGE
from floodmark_meter.context.draft import Draft, Exchange
from floodmark_meter.context.messages import LoggedMessage


@dataclass(frozen=True)
class Anchors:
    exchanges: list[Exchange]
    instruction: LoggedMessage | None
    """The user's latest words."""
    request: LoggedMessage | None
    """The latest that the user typed unprompted, which may be older than a remark beside a tool's result."""
    opening: list[LoggedMessage]
    held: frozenset[int]
    """The exchanges that stay, by their first `seq`."""
    in_hand: frozenset[int]
    """The messages of the last exchange and of the instruction's, which the agent is working from."""

    @classmethod
    def of(cls, draft: Draft) -> Self:
        exchanges, instruction, seat = draft.exchanges(), draft.instruction(), draft.opening_seat()
        request = next((logged for logged in reversed(draft.logged.values()) if logged.is_request), None)
        early = [logged for exchange in exchanges[:2] for logged in exchange if logged.words and seat != OWN_MESSAGE]
        opening = [logged for logged in exchanges[0] if logged.words] or early[:1]
        seqs = {seat, exchanges[-1][0].seq, *(logged.seq for logged in (instruction, request, *opening) if logged)}
        # Another agent's instruction may be sealed, and so have no words.
        turns = [logged for logged in draft.logged.values() if logged.entry.side == "user"]
        seqs.update([logged.seq for logged in turns if not draft.provider.takes_note(logged.message)][-1:])
        held = [exchange for exchange in exchanges if any(logged.seq in seqs for logged in exchange)]
        in_hand = [e for e in held if e is exchanges[-1] or any(logged is instruction for logged in e)]
        return cls(
            exchanges,
            instruction,
            request,
            opening,
            held=frozenset(exchange[0].seq for exchange in held),
            in_hand=frozenset(logged.seq for exchange in in_hand for logged in exchange),
        )

    @property
    def current(self) -> Exchange:
        return self.exchanges[-1]

    @property
    def earlier_held(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges[:-1] if exchange[0].seq in self.held]

    @property
    def turn_start(self) -> int:
        """Reasoning from before this `seq` belongs to turns that are over."""
        for exchange in reversed(self.exchanges):
            if any(logged is self.instruction for logged in exchange):
                answers_calls = any(part.kind == "result" for logged in exchange for part in logged.parts)
                return exchange[0].seq if answers_calls or not self.instruction else self.instruction.seq
        return 0
