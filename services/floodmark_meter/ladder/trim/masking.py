"""Stands a short note in for the bulky parts of an exchange that stays."""

from collections.abc import Sequence

from floodmark.history import ref_of
from floodmark.history.view import OWN_MESSAGE
from floodmark_meter import clamp
from floodmark_meter.context.draft import Draft, Exchange
from floodmark_meter.context.messages import LoggedMessage
from floodmark_meter.context.outputs import Output, outputs_of
from floodmark_meter.ladder.trim.passages import Passage
from floodmark_meter.ledger.finds import best_names
from floodmark_meter.ledger.lines import Line, lines_of
from floodmark_meter.ledger.user_words import Count, abridge

BULKY_TOKENS = 120
MASK_TOKENS = 80
_SEALED_TOKENS = 500
_MASK_FINDS_TOKENS = 70


def mask_results(draft: Draft, exchange: Exchange, whole: Sequence[Passage] = ()) -> None:
    """The passages in `whole` keep their text, in its leanest form."""
    kept = {(passage.logged.seq, passage.position) for passage in whole}
    for passage in whole:
        if passage.lean:
            draft.replace_parts(
                passage.logged, {passage.position: passage.lean}, "gapped" if passage.has_gaps else None
            )
    lines = [line for line in lines_of(exchange, draft.counter) if line.outcome]
    for output, line in zip(outputs_of(exchange), lines, strict=True):
        seq, position = output.logged.seq, output.position
        if output.part.path and draft.part_tokens(seq)[position] > BULKY_TOKENS and (seq, position) not in kept:
            draft.replace_part(output.logged, position, _masked(output, line, draft.counter.count), "mask")
            if seq in draft.view.clamped:
                draft.edit().clamped.remove(seq)
    for logged in exchange:
        for position, part in enumerate(logged.parts):
            is_attached = part.kind in ("media", "opaque") and (part.call_id or logged.entry.side == "tool")
            if is_attached and part.path and draft.part_tokens(logged.seq)[position] > BULKY_TOKENS:
                draft.replace_part(logged, position, _left_out(logged))


def mask_reply(draft: Draft, exchange: Exchange, turn_start: int, whole: Sequence[Passage] = ()) -> None:
    """Shortens what the assistant wrote, and its reasoning from before `turn_start`."""
    kept = {(passage.logged.seq, passage.position) for passage in whole}
    reply = [logged for logged in exchange if logged.entry.side == "assistant"]
    for logged in reply:
        for position, (part, tokens) in enumerate(zip(logged.parts, draft.part_tokens(logged.seq), strict=True)):
            if (
                not part.path
                or tokens <= BULKY_TOKENS
                or (logged.seq, position) in kept
                or draft.is_replaced(logged.seq, position)
            ):
                continue
            if part.kind == "call":
                replacement = clamp.shorten_arguments(
                    part.text, max_tokens=MASK_TOKENS, count=draft.counter.count, ref=ref_of(logged.seq)
                )
                draft.replace_part(logged, position, replacement)
            elif part.kind == "text" or (part.kind == "reasoning" and logged.seq < turn_start):
                draft.replace_part(logged, position, _start_of(part.text, tokens, logged))
    parts = [pair for logged in reply for pair in zip(logged.parts, draft.part_tokens(logged.seq), strict=True)]
    is_over = bool(reply) and reply[-1].seq < turn_start and not any(part.kind == "call" for part, _ in parts)
    if is_over and sum(tokens for part, tokens in parts if part.path is None) > _SEALED_TOKENS:
        # A server tool's blocks cannot be edited, so a plain message stands in for each of the reply's.
        for logged in reply:
            text = " ".join(part.text for part in logged.parts if part.kind == "text")
            draft.stand_in(logged, _start_of(text, draft.counter.count(text), logged))


def shed_attachments(draft: Draft, logged: LoggedMessage, kinds: tuple[str, ...] = ("media",)) -> bool:
    """Whether there were any."""
    positions = [
        position
        for position, part in enumerate(logged.parts)
        if part.kind in kinds and part.path and not draft.is_replaced(logged.seq, position)
    ]
    for position in positions:
        draft.replace_part(logged, position, _left_out(logged))
    return bool(positions)


def abridge_turn(draft: Draft, logged: LoggedMessage, max_tokens: int) -> None:
    """Lets bulk in one of the user's messages give way to its reference."""
    if logged.entry.side != "user" or draft.size([logged]) <= max_tokens:
        return
    texts = [position for position, part in enumerate(logged.parts) if part.kind == "text"]
    sizes = draft.part_tokens(logged.seq)
    short = sum(sizes[position] for position in texts if sizes[position] <= max_tokens // 4)
    long = [position for position in texts if sizes[position] > max_tokens // 4]
    if short > max_tokens:
        # Many small blocks, such as retrieved passages, are abridged as one text.
        replacement = abridge(
            logged.words, max_tokens=max(max_tokens, BULKY_TOKENS), count=draft.counter.count, ref=ref_of(logged.seq)
        )
        draft.replace_parts(logged, dict.fromkeys(texts, "[…]") | {texts[0]: replacement})
        long = []
    for position in long:
        share = max((max_tokens - short) // len(long), BULKY_TOKENS)
        if sizes[position] > share:
            text = logged.parts[position].text
            replacement = abridge(text, max_tokens=share, count=draft.counter.count, ref=ref_of(logged.seq))
            draft.replace_part(logged, position, replacement)
    if draft.size([logged]) > max_tokens:
        shed_attachments(draft, logged)


def drop_thinking(draft: Draft, first_seq: int, end_seq: int) -> None:
    """Signed blocks go whole. A Responses reasoning item is a message of its own, and stays with its call."""
    for logged in draft.logged.values():
        if first_seq <= logged.seq < end_seq:
            for position, part in enumerate(logged.parts):
                if part.kind == "thinking" and part.path and not draft.is_replaced(logged.seq, position):
                    draft.replace_part(logged, position, None)


def drop_unbound_thinking(before: Draft, after: Draft) -> None:
    """Some models accept a signed block only after the very prefix that it was signed with."""
    if not after.changed:
        return
    old, new = before.view, after.view
    for seq in [OWN_MESSAGE, *before.logged]:
        is_gone = seq != OWN_MESSAGE and seq not in after.logged
        if is_gone or old.faces.get(seq) != new.faces.get(seq) or old.notes.get(seq) != new.notes.get(seq):
            drop_thinking(after, seq, after.branch.tip + 1)
            return


def _left_out(logged: LoggedMessage) -> str:
    return f"[Attachment left out; kept as {ref_of(logged.seq)}.]"


def _masked(output: Output, line: Line, count: Count) -> str:
    seen = "".join(
        f" {name}"
        for name in best_names(
            {find.text: find.weight for find in line.finds if find.tokens}, _MASK_FINDS_TOKENS, count
        )
    )
    return f"[Masked; the result is kept as {ref_of(output.logged.seq)}: {line.outcome}{seen and f'; saw{seen}'}]"


def _start_of(text: str, tokens: int, logged: LoggedMessage) -> str:
    start = text[: len(text) * (MASK_TOKENS - 15) // max(tokens, 1)].rstrip()
    return f"{start}… [the rest is kept as {ref_of(logged.seq)}]"
