"""Moves exchanges out of a context and into its ledger."""

from collections.abc import Collection, Iterable

from floodmark.history import ref_of
from floodmark_meter.context.draft import Exchange
from floodmark_meter.context.messages import LoggedMessage
from floodmark_meter.ladder.attempt import Attempt
from floodmark_meter.ledger.fitting import fit_lines, line_tokens, merged
from floodmark_meter.ledger.lines import lines_of
from floodmark_meter.ledger.state import FRAME_TOKENS
from floodmark_meter.ledger.user_words import Turn, abridge, fit_turns

_FULL_SHARE = 0.9


def ledger_growth(attempt: Attempt, exchanges: Iterable[Exchange], scale: float) -> int:
    """What folding all of these would add to the ledger's lines."""
    ledger = attempt.ledger
    lines = merged(
        ledger.lines + [line for exchange in exchanges for line in lines_of(exchange, attempt.draft.counter)]
    )
    fitted = fit_lines(lines, _lines_share(attempt, scale))
    return line_tokens(fitted) - line_tokens(ledger.lines) + (0 if ledger.folded else FRAME_TOKENS)


def fold(attempt: Attempt, exchanges: list[Exchange], reach_seq: int) -> None:
    """Those before `reach_seq` leave only the user's words. `fit_ledger` is to follow."""
    draft, ledger = attempt.draft, attempt.ledger
    lines = [line for each in exchanges if each[0].seq >= reach_seq for line in lines_of(each, draft.counter)]
    for exchange in exchanges:
        ledger.turns += [turn for logged in exchange if (turn := _turn(attempt, logged))]
        times = [logged.entry.at for logged in exchange]
        ledger.cover(exchange[0].seq, exchange[-1].seq, min(times), max(times))
        draft.fold(exchange)
    ledger.lines = merged(ledger.lines + lines)
    ledger.turns.sort(key=lambda turn: turn.seq)


def fit_ledger(attempt: Attempt, scale: float, shown_names: Collection[str] = ()) -> None:
    """`scale` shrinks the shares of lines and blocks. At 0, only the user's standing rules are left."""
    ledger, budget, policy = attempt.ledger, attempt.budget, attempt.budget.policy
    lines_share = _lines_share(attempt, scale)
    lines = fit_lines(ledger.lines, lines_share, shown_names)
    kept_tokens = line_tokens(lines)
    is_full = kept_tokens >= _FULL_SHARE * lines_share
    ledger.overflowed |= is_full and kept_tokens < line_tokens(ledger.lines)
    ledger.lines = lines
    while scale < 1 and sum(block.tokens for block in ledger.blocks) > budget.share(scale * policy.summary_share):
        ledger.blocks, ledger.blocks_left = ledger.blocks[1:], True
    # A conversation has many rules and few calls, so its rules take the room that the lines leave.
    words_tokens, spare_tokens = budget.share(policy.words_share), max(lines_share - kept_tokens, 0)
    count = attempt.draft.counter.count
    ledger.turns = fit_turns(ledger.turns, words_tokens, count, rules_only=scale == 0, spare_tokens=spare_tokens)
    attempt.show_ledger()


def _lines_share(attempt: Attempt, scale: float) -> int:
    return attempt.budget.share(scale * attempt.budget.policy.ledger_share)


def _turn(attempt: Attempt, logged: LoggedMessage) -> Turn | None:
    is_system = logged.entry.side == "system"
    text = "\n".join(part.text for part in logged.parts if part.kind == "text") if is_system else logged.typed_words
    if not text:
        return None
    count, longest = attempt.draft.counter.count, attempt.budget.share(attempt.budget.policy.words_share)
    if (tokens := count(text)) > longest:
        text = abridge(text, max_tokens=longest // 2, count=count, ref=ref_of(logged.seq))
        tokens = count(text)
    return Turn(seq=logged.seq, role="system" if is_system else "user", text=text, tokens=tokens)
