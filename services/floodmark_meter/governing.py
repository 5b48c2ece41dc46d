"""Takes one context through intake and the ladder, for one model."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from floodmark.history import Summary, View
from floodmark.history.view import OWN_MESSAGE
from floodmark.wire import Action
from floodmark_meter import ladder, masking
from floodmark_meter.draft import Draft
from floodmark_meter.ladder import Signal
from floodmark_meter.ledger import Ledger
from floodmark_meter.pins import show_pins
from floodmark_meter.work import Work

Result = TypeVar("Result")

# A compaction this large takes tens of milliseconds, for which other tasks should not wait.
_LARGE_COMPACTION_TOKENS = 16_000
_PAYLOAD_SHARE = 0.85


class Runner(Protocol):
    """Calls a function, off the event loop if the step is a large one."""

    async def __call__(self, function: Callable[..., Result], /, *arguments: Any) -> Result: ...


@dataclass
class Verdict:
    work: Work
    compacted: bool = False
    paused: Signal | None = None


@dataclass
class Governor:
    run: Runner
    read_ledger: Callable[[View], Awaitable[tuple[Ledger, list[Summary]]]]
    """The view's ledger, and the blocks that are ready."""
    first_unseen: int
    """Results from this `seq` on have not been through intake."""
    pins_in_doubt: bool
    """The pins have changed, or the context is not the last one plus new messages."""
    growth_tokens: float

    async def govern(self, work: Work, *, must_compact: bool = False) -> Verdict:
        await self.run(self._admit, work)
        verdict = Verdict(work)
        if must_compact or ladder.is_over_mark(work, self.growth_tokens):
            ledger, blocks = await self.read_ledger(work.draft.view)
            tried = replace(work, draft=work.draft.copy(), actions=work.actions[:], ledger=ledger, ready_blocks=blocks)
            run = asyncio.to_thread if work.draft.tokens > _LARGE_COMPACTION_TOKENS else self.run
            paused = await run(ladder.climb, tried) if work.draft.logged else _weigh_bare(work)
            if paused or must_compact or ladder.is_worth_keeping(work.draft.tokens, tried):
                verdict = Verdict(tried, bool(work.draft.logged) and not paused, paused)
        return verdict

    def _admit(self, work: Work) -> None:
        draft, gauge = work.draft, work.gauge
        recent = []
        for logged in reversed(draft.logged.values()):
            recent.append(logged)
            if logged.seq <= self.first_unseen and logged.entry.opens:
                break
        max_tokens = gauge.share(gauge.policy.result_share)
        work.actions += work.clamper.admit(draft, reversed(recent), self.first_unseen, max_tokens)
        if self.pins_in_doubt:
            work.actions += show_pins(draft, work.pins, draft.logged.values())
        if gauge.limits.max_bytes:
            _shed_bytes(work, int(_PAYLOAD_SHARE * gauge.limits.max_bytes) - work.fixed_bytes)


def _weigh_bare(work: Work) -> Signal | None:
    return Signal.CANNOT_FIT if work.draft.tokens > work.gauge.ceiling else None


def _shed_bytes(work: Work, max_bytes: int) -> None:
    """Old images go first, and enough of them that the next few steps need not shed again."""
    draft, shed = work.draft, []
    if (size := draft.rendered().size_bytes) <= max_bytes:
        return
    current, before = {logged.seq for logged in work.draft.last_exchange()}, draft.tokens
    instruction = draft.instruction()
    for logged in list(draft.logged.values()):
        in_use = logged.seq in current or logged is instruction
        if size > max_bytes // 2 and not in_use and masking.shed_attachments(draft, logged):
            size -= logged.entry.size_bytes
            shed.append(f"fm:{logged.seq}")
    if shed:
        work.actions.append(Action(kind="media_shed", refs=shed, tokens=max(before - draft.tokens, 0)))
    text_bytes = draft.rendered().size_bytes
    if text_bytes > max_bytes and work.max_tokens is None and not shed and text_bytes < 16 * draft.tokens:
        work.max_tokens = max(int(work.gauge.policy.target_mark * draft.tokens * max_bytes / text_bytes), 1)


def drop_unbound_thinking(before: Draft, after: Draft) -> None:
    """Some models accept a signed block only after the very prefix that it was signed with."""
    if not after.changed:
        return
    old, new = before.view, after.view
    for seq in [OWN_MESSAGE, *before.logged]:
        is_gone = seq != OWN_MESSAGE and seq not in after.logged
        if is_gone or old.faces.get(seq) != new.faces.get(seq) or old.notes.get(seq) != new.notes.get(seq):
            masking.drop_thinking(after, seq, after.branch.tip + 1)
            return
