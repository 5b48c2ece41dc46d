"""L2: asks for block summaries ahead of need, and adopts those that are ready."""

from collections.abc import Sequence

from floodmark.history import Branch, ref_of
from floodmark.wire import Action, SummaryRequest
from floodmark_meter.context.budget import HistoryBudget
from floodmark_meter.context.draft import Exchange
from floodmark_meter.ladder.attempt import Attempt

MOST_REQUESTS = 12
_BLOCKS_IN_SHARE = 3
_SMALLEST_BLOCK_TOKENS, _LARGEST_BLOCK_TOKENS = 150, 1500
# A block must free clearly more than it costs.
_LEAST_RATIO = 6
_RANGE_SHARE = 0.4


def block_tokens(budget: HistoryBudget) -> int:
    return min(budget.share(budget.policy.summary_share) // _BLOCKS_IN_SHARE, _LARGEST_BLOCK_TOKENS)


def least_range_tokens(budget: HistoryBudget, stage_ended: bool) -> int:
    floor = _LEAST_RATIO * _SMALLEST_BLOCK_TOKENS
    return floor if stage_ended else max(budget.share(_RANGE_SHARE), floor)


def requests_for(
    finished: Sequence[Exchange],
    branch: Branch,
    start: int,
    tokens: int,
    budget: HistoryBudget,
    stage: str | None,
    ended: bool,
) -> list[SummaryRequest]:
    """Cuts the branch from position `start`, where its running count is `tokens`, at the ends of these exchanges."""
    requests: list[SummaryRequest] = []
    for exchange in finished:
        last = exchange[-1].entry
        source = last.running_tokens - tokens
        if source >= least_range_tokens(budget, ended and exchange is finished[-1]):
            size = max(min(block_tokens(budget), source // _LEAST_RATIO), _SMALLEST_BLOCK_TOKENS)
            [first] = branch.seqs(start, start + 1)
            requests.append(
                SummaryRequest(first=first, last=last.seq, stage=stage, source_tokens=source, max_tokens=size)
            )
            start, tokens = branch.count_below(last.seq) + 1, last.running_tokens
    return requests[-MOST_REQUESTS:]


def adopt_blocks(attempt: Attempt) -> None:
    """A block that came twice, or for another branch, or for a range that is still shown, is passed over."""
    draft, ledger, before = attempt.draft, attempt.ledger, attempt.draft.tokens
    folded_to = ledger.folded.last if ledger.folded else -1
    adopted = [
        block
        for block in attempt.ready_blocks
        if block.last <= folded_to
        and draft.branch.position(block.last) is not None
        and not any(block.first <= other.last and other.first <= block.last for other in ledger.blocks)
    ]
    if not adopted:
        return
    old = ledger.blocks
    ledger.blocks = sorted(old + adopted, key=lambda block: block.first)
    share = max(attempt.budget.share(attempt.budget.policy.summary_share), _SMALLEST_BLOCK_TOKENS)
    # Adopting must not bring the next compaction much nearer.
    share = min(share, sum(block.tokens for block in old) + max(attempt.budget.start - before, 0) // 3)
    while sum(block.tokens for block in ledger.blocks) > share:
        ledger.blocks, ledger.blocks_left = ledger.blocks[1:], ledger.blocks_left or bool(old)
    attempt.show_ledger()
    if refs := [ref_of(block.first, block.last) for block in adopted if block in ledger.blocks]:
        attempt.actions.append(Action(kind="summarised", refs=refs, tokens=max(draft.tokens - before, 0)))
