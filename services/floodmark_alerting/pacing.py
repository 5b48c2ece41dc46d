"""What to send next, and when: order, grouping, Feishu's rate limit and backoff."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel

from floodmark.backoff import backoff_seconds
from floodmark_alerting.alert import SEVERITIES
from floodmark_alerting.outbox import Ticket

# A bot takes 100 requests a minute, and 5 a second.
CARD_GAP_SECONDS = 0.65
_CARDS_A_MINUTE_BEFORE_GROUPING = 4
_MOST_SENT_SINGLY = 3
_LONGEST_RETRY_AFTER_SECONDS = 600
_URGENCY = list(SEVERITIES)


class Pace(BaseModel):
    """What all replicas know of one address."""

    format_version: int = 1
    not_before: float = 0
    """Also the lease: a sender moves it on before it sends, and back afterwards."""
    failures: int = 0
    cards_at: list[float] = []
    gathered_until: float = 0
    """Alerts due by then have waited their turn, even if they take several cards."""

    def note_card(self, now: float) -> None:
        self.cards_at = [*self.cards_at, now][-_CARDS_A_MINUTE_BEFORE_GROUPING:]

    def note_failure(self, retry_after_seconds: float) -> float:
        """How long to leave the receiver alone."""
        self.failures += 1
        backoff = backoff_seconds(self.failures, first=1, longest=60)
        return max(backoff, min(retry_after_seconds, _LONGEST_RETRY_AFTER_SECONDS))


def first_of_each_task(tickets: Iterable[Ticket]) -> list[Ticket]:
    firsts: dict[tuple[str, str], Ticket] = {}
    for ticket in tickets:
        firsts[ticket.key] = min(firsts.get(ticket.key, ticket), ticket, key=lambda each: each.step)
    return list(firsts.values())


def next_card(due: Mapping[Ticket, float], pace: Pace, now: float, group_seconds: float) -> list[Ticket]:
    """The alerts for the next card, all of one kind. None while a storm's alerts gather."""
    busy = sum(now - moment < 60 for moment in pace.cards_at) >= _CARDS_A_MINUTE_BEFORE_GROUPING
    if not busy or now - pace.cards_at[-1] >= group_seconds:
        pace.gathered_until = now
    # A task's pauses and resumes keep their order, so that the last card about it is true.
    changes = ("paused", "resumed")
    ready = first_of_each_task(t for t in due if t.kind in changes) + [t for t in due if t.kind not in changes]
    kinds = {ticket.kind for ticket in ready if due[ticket] <= pace.gathered_until}
    if not kinds:
        return []
    kind = min(kinds, key=_URGENCY.index)
    chosen = [ticket for ticket in ready if ticket.kind == kind]
    return chosen if busy or len(chosen) > _MOST_SENT_SINGLY else chosen[:1]
