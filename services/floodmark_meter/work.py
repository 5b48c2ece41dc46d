"""What the rungs of one step share."""

from dataclasses import dataclass, field

from floodmark.history import Summary
from floodmark.wire import Action
from floodmark_meter.budget import Gauge
from floodmark_meter.draft import Draft
from floodmark_meter.intake import Clamper
from floodmark_meter.ledger import Ledger


@dataclass
class Work:
    draft: Draft
    gauge: Gauge
    clamper: Clamper
    pins: list[str]
    """Those that the system prompt does not hold."""
    fixed_bytes: int
    may_clamp_instruction: bool = False
    may_pause_for_thrashing: bool = True
    has_summary_model: bool = False
    max_tokens: int | None = None
    """In an emergency, the most that the history may keep. 0 asks for the minimal state."""
    ledger: Ledger = field(default_factory=Ledger)
    ready_blocks: list[Summary] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)

    @property
    def is_minimal(self) -> bool:
        return self.max_tokens == 0

    def show_ledger(self) -> None:
        seat = self.draft.opening_seat()
        self.draft.remove_notes("ledger")
        if note := self.ledger.note():
            self.draft.add_note(seat, "ledger", note)
