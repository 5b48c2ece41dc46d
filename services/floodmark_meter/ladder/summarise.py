"""L2: asks for block summaries ahead of need, and takes the lines of those that are ready into the ledger."""

from collections.abc import Sequence
from itertools import groupby

from floodmark.history import Branch, ref_of
from floodmark.wire import Action, SummaryRequest
from floodmark_meter.context.budget import HistoryBudget
from floodmark_meter.context.draft import Exchange
from floodmark_meter.ladder.attempt import Attempt
from floodmark_meter.ledger.state import Line, Statement
from floodmark_meter.ledger.tuning import TUNING

MOST_REQUESTS = 12
_REMEMBERED_RANGES = 200
_BLOCKS_IN_SHARE = 3
_SMALLEST_BLOCK_TOKENS, _LARGEST_BLOCK_TOKENS = 150, 3000
# A block must free clearly more than it costs.
_LEAST_RATIO = 6
_RANGE_SHARE = 0.4
_NOTE_HEAD_TOKENS = 6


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
            share = budget.share(budget.policy.summary_share) // _BLOCKS_IN_SHARE
            size = max(min(share, source // _LEAST_RATIO, _LARGEST_BLOCK_TOKENS), _SMALLEST_BLOCK_TOKENS)
            [first] = branch.seqs(start, start + 1)
            requests.append(
                SummaryRequest(first=first, last=last.seq, stage=stage, source_tokens=source, max_tokens=size)
            )
            start, tokens = branch.count_below(last.seq) + 1, last.running_tokens
    return requests[-MOST_REQUESTS:]


def adopt_blocks(attempt: Attempt) -> None:
    """A block that came twice, or for another branch, is passed over. Its lines wait until their messages fold."""
    draft, ledger, refs, tokens = attempt.draft, attempt.ledger, [], 0
    for block in attempt.ready_blocks:
        overlaps = any(block.first <= last and first <= block.last for first, last in ledger.summarised)
        if overlaps or draft.branch.position(block.last) is None or not block.lines:
            continue
        at = next((line.at for line in ledger.account if line.seq >= block.first), draft.last_exchange()[0].entry.at)
        for seq, lines in groupby(block.lines, lambda line: line.seq):
            statements = tuple(
                Statement(
                    n, "", each.text, draft.counter.count(each.text) + 1, TUNING.vital if each.vital else TUNING.note
                )
                for n, each in enumerate(lines)
            )
            ledger.waiting.append(Line(seq, at, "note", "note:", _NOTE_HEAD_TOKENS, statements=statements))
            tokens += sum(each.tokens for each in statements)
        ledger.summarised = [*ledger.summarised, (block.first, block.last)][-_REMEMBERED_RANGES:]
        refs.append(ref_of(block.first, block.last))
    if refs:
        attempt.actions.append(Action(kind="summarised", refs=refs, tokens=tokens))
