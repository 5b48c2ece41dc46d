"""The rounds of read-back in a draft: taking one in, counting them, and letting them go."""

from collections.abc import Callable, Iterable

from floodmark import jsontext
from floodmark.errors import Rejected
from floodmark.history import served
from floodmark.history.view import Round
from floodmark.jsontext import Json
from floodmark.wire.step import Served
from floodmark_meter.context.draft import Draft

NO_ROOM = "This answer is left out for lack of room."


def add(draft: Draft, given: Served) -> None:
    """Raises `Rejected` unless a provider would take the round after the draft's last message."""
    provider, reply = draft.provider, jsontext.well_formed(given.reply)
    for position, message in enumerate(reply):
        provider.check(message, position)
    calls = [part for message in reply for part in provider.parts(message) if part.kind == "call"]
    recalls = served.recalls_in(provider, reply)
    is_answered = len(recalls) == len(given.answers) and (given.shown is not None or 0 < len(calls) == len(recalls))
    if not is_answered or {provider.side(message) for message in reply} != {"assistant"}:
        raise Rejected(
            "invalid_field",
            "Field 'served' needs the model's messages in 'reply', and in 'answers' a text for each of their calls "
            "to the recall tool. With other calls or none, it needs 'shown' too.",
        )
    answers, shown = jsontext.well_formed([given.answers, given.shown])
    new = _counted(draft, Round(reply=reply, answers=answers, shown=shown))
    _keep(draft, draft.view.served | {draft.branch.length: [*served.awaiting_reply(draft.view, draft.branch), new]})


def seats(draft: Draft) -> list[served.Seat]:
    if not draft.view.served:
        return []
    shown = draft.rendered().messages
    return served.seats(draft.provider, draft.view, draft.branch, list(draft.logged), shown[-len(draft.logged) :])


def tokens(draft: Draft) -> int:
    """What the rounds add to the draft's own count."""
    total = _size(draft, served.awaiting_reply(draft.view, draft.branch))
    for _, rounds, start, stop in seats(draft):
        total += _size(draft, rounds) - draft.size(list(draft.logged.values())[start:stop])
    return max(total, 0)


def limit_newest(draft: Draft, max_tokens: int) -> None:
    """The answers that one reply gets share this room, though the first is always given."""
    *earlier, newest = draft.view.served[draft.branch.length]
    spent, answers = _size(draft, earlier), []
    for answer in newest.answers:
        size = draft.counter.count(answer)
        fits = not spent or spent + size <= max_tokens or size <= draft.counter.count(NO_ROOM) * 2
        answers.append(answer if fits else NO_ROOM)
        spent += size if fits else 0
    if answers != newest.answers:
        _keep(draft, draft.view.served | {draft.branch.length: [*earlier, _counted(draft, newest, answers=answers)]})


def keep_needed(draft: Draft) -> None:
    """For a compaction: the answers that the model has yet to use, and the replies that their copies cannot replace."""
    kept = {draft.branch.length: waiting} if (waiting := served.awaiting_reply(draft.view, draft.branch)) else {}
    for position, rounds, start, stop in seats(draft):
        is_newest = not waiting and start >= len(draft.logged) - len(draft.last_exchange())
        # A provider checks the newest reply's thinking, and every reasoning item, against what it sent.
        if stop > start and (is_newest or draft.provider.replies_in_items):
            kept[position] = [each if is_newest and each is rounds[-1] else _emptied(draft, each) for each in rounds]
    _keep(draft, kept)


def keep_calls(draft: Draft) -> None:
    keep_needed(draft)
    _edit(draft, draft.view.served, lambda each: _emptied(draft, each))


def keep_none(draft: Draft) -> None:
    _keep(draft, {})


def drop_thinking(draft: Draft, first_seq: int) -> None:
    """Of the rounds from this message on."""
    provider, first = draft.provider, draft.branch.count_below(first_seq)

    def unsigned(message: Json) -> Json:
        signed = [at for at, part in enumerate(provider.parts(message)) if part.kind == "thinking" and part.path]
        return provider.rewrite(message, dict.fromkeys(signed)) if signed else message

    later = [position for position in draft.view.served if position >= first]
    _edit(draft, later, lambda each: _counted(draft, each, reply=list(map(unsigned, each.reply))))


def _edit(draft: Draft, positions: Iterable[int], change: Callable[[Round], Round]) -> None:
    kept = draft.view.served
    _keep(draft, kept | {position: list(map(change, kept[position])) for position in positions})


def _keep(draft: Draft, kept: dict[int, list[Round]]) -> None:
    if kept != draft.view.served:
        draft.edit().served = kept


def _emptied(draft: Draft, each: Round) -> Round:
    return _counted(draft, each, answers=[NO_ROOM] * len(each.answers))


def _counted(draft: Draft, each: Round, **changes: object) -> Round:
    each, provider = each.model_copy(update=changes), draft.provider
    each.tokens = sum(draft.counter.message(provider.parts(message)) for message in served.messages_of(provider, each))
    each.tokenizer = draft.counter.name
    return each


def _size(draft: Draft, rounds: Iterable[Round]) -> int:
    return sum((each if each.tokenizer == draft.counter.name else _counted(draft, each)).tokens for each in rounds)
