"""L1: spares the working set, masks stale bulk, and folds what is left into the ledger."""

from floodmark.history import refs_of
from floodmark.wire import Action
from floodmark_meter.context.anchors import Anchors
from floodmark_meter.context.draft import Draft, Exchange
from floodmark_meter.context.pins import show_pins
from floodmark_meter.ladder.attempt import Attempt
from floodmark_meter.ladder.trim import masking
from floodmark_meter.ladder.trim.folding import fit_ledger, fold, ledger_growth
from floodmark_meter.ladder.trim.squeezing import squeeze
from floodmark_meter.ladder.trim.working_set import Spared, masked_tokens, spare, updated_use_scores
from floodmark_meter.ledger.lines import lines_of

# Shares of the room, over which bulk in a user's earlier message gives way.
_REQUEST_SHARE = 0.3
_EARLIER_TURN_SHARE = 0.1
# Of what required state leaves under the start mark, the share that the rest may keep.
_LEEWAY = 0.48
# Sizes are planned on estimates. Up to this much over the goal, nothing more is folded.
_TOLERANCE = 1.05
_REACH_ROOMS, _LEAST_REACH_TOKENS = 4, 200_000


def trim(attempt: Attempt) -> None:
    draft, anchors, before = attempt.draft, Anchors.of(attempt.draft), attempt.draft.copy()
    draft.remove_notes("recall", "pause", "pins")
    show_pins(draft, attempt.pins, [anchors.instruction] if anchors.instruction else [])
    masking.drop_thinking(draft, 0, anchors.turn_start)
    for logged in list(draft.logged.values()):
        if logged.seq not in anchors.in_hand:
            is_task = any(logged is task for task in (anchors.request, *anchors.opening))
            masking.abridge_turn(
                draft, logged, attempt.budget.share(_REQUEST_SHARE if is_task else _EARLIER_TURN_SHARE)
            )
    if draft.tokens > (goal := _goal(attempt, anchors)):
        _mask_and_fold(attempt, anchors, goal)
    squeeze(attempt, anchors)
    attempt.actions += _receipt(before, draft)


def _goal(attempt: Attempt, anchors: Anchors) -> int:
    draft, budget = attempt.draft, attempt.budget
    turns = [logged for exchange in anchors.earlier_held for logged in exchange if logged.entry.side == "user"]
    required = draft.tokens - sum(map(draft.size, anchors.exchanges[:-1])) + draft.size(turns)
    goal = max(budget.target, required + int(_LEEWAY * (budget.start - required)))
    return goal if attempt.max_tokens is None else min(goal, attempt.max_tokens)


def _mask_and_fold(attempt: Attempt, anchors: Anchors, goal: int) -> None:
    draft, ledger, earlier = attempt.draft, attempt.ledger, _within_reach(attempt, anchors.exchanges)
    ledger.signs = updated_use_scores(draft, ledger.signs, [*earlier, anchors.current], ledger.weighed_seq)
    scale = min(goal / max(attempt.budget.target, 1), 1)
    required = draft.tokens - sum(map(draft.size, anchors.exchanges[:-1]))
    required += sum(masked_tokens(draft, exchange) for exchange in anchors.earlier_held)
    free = goal - required - ledger_growth(attempt, earlier, scale)
    spared = spare(draft, earlier, anchors.held, ledger.signs, free)
    staying = {each[0].seq: Spared(each) for each in anchors.earlier_held} | {s.exchange[0].seq: s for s in spared}
    for each in staying.values():
        masking.mask_results(draft, each.exchange, each.whole)
        masking.mask_reply(draft, each.exchange, anchors.turn_start, each.whole)
    leaving = [exchange for exchange in anchors.exchanges[:-1] if exchange[0].seq not in staying]
    queue = [each.exchange for each in spared if each.exchange[0].seq not in anchors.held]
    names = _names_shown(draft, spared)
    while leaving := leaving or _least_worth(draft, queue, draft.tokens - int(_TOLERANCE * goal)):
        fold(attempt, leaving, earlier[0][0].seq)
        fit_ledger(attempt, scale, names)
        leaving = []


def _within_reach(attempt: Attempt, exchanges: list[Exchange]) -> list[Exchange]:
    """A first step may bring a very long history, of which the far part is not worth reading."""
    reach, start = max(_REACH_ROOMS * attempt.budget.room, _LEAST_REACH_TOKENS), len(exchanges) - 1
    while start and reach > 0:
        start -= 1
        reach -= attempt.draft.size(exchanges[start])
    return exchanges[start:-1]


def _names_shown(draft: Draft, spared: list[Spared]) -> set[str]:
    whole = {passage.logged.seq for each in spared for passage in each.whole if passage.is_output}
    lines = (line for each in spared for line in lines_of(each.exchange, draft.counter))
    return {find.text for line in lines if line.seq in whole for find in line.finds}


def _least_worth(draft: Draft, queue: list[Exchange], tokens: int) -> list[Exchange]:
    taken = []
    while queue and tokens > 0:
        taken.append(queue.pop())
        tokens -= draft.size(taken[-1])
    return taken


def _receipt(before: Draft, after: Draft) -> list[Action]:
    old, new, clamped = before.view.faces, after.view.faces, set(after.view.clamped)
    masked = [m for seq, m in after.logged.items() if old.get(seq) != new.get(seq) and seq not in clamped]
    folded = [logged for seq, logged in before.logged.items() if seq not in after.logged]
    note_growth = after.tokens - after.size(after.logged.values()) - before.tokens + before.size(before.logged.values())
    freed = {
        "masked": (masked, before.size(masked) - after.size(masked)),
        "folded": (folded, before.size(folded) - note_growth),
    }
    return [
        Action(kind=kind, refs=refs_of(logged.seq for logged in messages), tokens=max(tokens, 0))
        for kind, (messages, tokens) in freed.items()
        if messages
    ]
