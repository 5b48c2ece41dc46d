"""What every step does, before any compaction: clamps new results, shows the pins and keeps to the byte limit."""

from floodmark.wire import Action
from floodmark_meter.context.pins import show_pins
from floodmark_meter.ladder.attempt import Attempt
from floodmark_meter.ladder.trim import masking

_PAYLOAD_SHARE = 0.85


def admit(attempt: Attempt, first_unseen: int, *, pins_in_doubt: bool) -> None:
    """Pins are in doubt if they have changed, or the context is not the last one plus new messages."""
    draft, budget = attempt.draft, attempt.budget
    recent = []
    for logged in reversed(draft.logged.values()):
        recent.append(logged)
        if logged.seq <= first_unseen and logged.entry.opens:
            break
    max_tokens = budget.share(budget.policy.result_share)
    attempt.actions += attempt.clamper.admit(draft, reversed(recent), first_unseen, max_tokens, budget.room)
    if pins_in_doubt:
        attempt.actions += show_pins(draft, attempt.pins, draft.logged.values())
    if budget.limits.max_bytes:
        _shed_bytes(attempt, int(_PAYLOAD_SHARE * budget.limits.max_bytes) - attempt.preamble_bytes)


def _shed_bytes(attempt: Attempt, max_bytes: int) -> None:
    """Old images go first, and enough of them that the next few steps need not shed again."""
    draft, shed = attempt.draft, []
    if (size := draft.rendered().size_bytes) <= max_bytes:
        return
    current, before = {logged.seq for logged in attempt.draft.last_exchange()}, draft.tokens
    instruction = draft.instruction()
    for logged in list(draft.logged.values()):
        in_use = logged.seq in current or logged is instruction
        if size > max_bytes // 2 and not in_use and masking.shed_attachments(draft, logged):
            size -= logged.entry.size_bytes
            shed.append(f"fm:{logged.seq}")
    if shed:
        attempt.actions.append(Action(kind="media_shed", refs=shed, tokens=max(before - draft.tokens, 0)))
    text_bytes = draft.rendered().size_bytes
    if text_bytes > max_bytes and attempt.max_tokens is None and not shed and text_bytes < 16 * draft.tokens:
        attempt.max_tokens = max(int(attempt.budget.policy.target_mark * draft.tokens * max_bytes / text_bytes), 1)
