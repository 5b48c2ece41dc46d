"""The alerts that one route has yet to deliver.

Each is a row among its task's own. It is written together with the follower's cursor, so it is queued exactly once,
and it goes when the task is deleted. An index puts the rows in order.
"""

import time
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from floodmark import jsontext
from floodmark.bus import Bus, Poison
from floodmark.history import TaskKey
from floodmark.settings import Settings
from floodmark.store import Rank
from floodmark.tasks.follower import Batch
from floodmark.tasks.records import EPOCH, Cursor, Records, cursor_row, dump, space_of
from floodmark_alerting.alert import Alert, Kind, Report

FOLLOWER = "alerting"
ALERTS = "floodmark.alerts"
"""Alerts that were given up on pass through this topic to the dead letters, and come back by it when retried."""
_LOOK_AGAIN_SECONDS = 1
_BURY_AGAIN_SECONDS = 60


class Ticket(NamedTuple):
    """How the index names an alert."""

    tenant: str
    task_id: str
    step: int
    kind: Kind

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.tenant, self.task_id)

    @property
    def member(self) -> str:
        return jsontext.to_text(self)

    @classmethod
    def of(cls, alert: Alert) -> Self:
        return cls(alert.tenant, alert.task_id, alert.step, alert.kind)


class Queued(BaseModel):
    format_version: int = 1
    alert: Alert
    queued_at: float
    state: Literal["waiting", "given_up", "dead"] = "waiting"
    reason: str = ""


class Outbox:
    def __init__(self, settings: Settings, records: Records, bus: Bus, name: str) -> None:
        self._settings, self._records, self._store, self._bus, self.name = settings, records, records.store, bus, name
        self._index, self._dead_index = f"alerts/{name}", f"dead-alerts/{name}"

    def add(self, batch: Batch, alert: Alert) -> None:
        ticket, now = Ticket.of(alert), time.time()
        batch.rows[self._row(ticket)] = dump(Queued(alert=alert, queued_at=now))
        batch.ranks.append(Rank(self._index, ticket.member, now))

    async def due(self, limit: int) -> dict[Ticket, float]:
        """The oldest first, each with the time at which it became due."""
        found = await self._store.ranked(self._index, high=time.time(), limit=limit)
        return {Ticket(*jsontext.decode(member)): score for member, score in found}

    async def backlog(self) -> int:
        return await self._store.count(self._index)

    async def load(self, ticket: Ticket) -> Queued | None:
        """None if there is nothing to send, and then the index is put right."""
        row, cursor, epoch = await self._store.read(
            space_of(ticket.key), [self._row(ticket), cursor_row(FOLLOWER), EPOCH]
        )
        queued = Queued.model_validate_json(row) if row else None
        if queued and queued.state == "waiting":
            return queued
        if queued and queued.state == "given_up":
            await self.give_up(queued, queued.reason)
        elif queued or (epoch and Cursor.model_validate_json(cursor or b"{}").step < ticket.step):
            # On a Redis cluster the index is written before the row.
            await self.postpone([ticket], _BURY_AGAIN_SECONDS if queued else _LOOK_AGAIN_SECONDS)
        else:
            await self._store.rank([Rank(self._index, ticket.member, None)])
        return None

    async def report(self, alert: Alert) -> Report:
        if alert.kind != "paused":
            return Report(alert)
        [record] = await self._records.steps(Ticket.of(alert).key, [alert.step])
        if record.pause and not self._settings.policy(alert.task_type).alert_task_text:
            return Report(alert, record.pause.model_copy(update={"done": [], "open": []}))
        return Report(alert, record.pause)

    async def remove(self, ticket: Ticket) -> None:
        ranks = [Rank(self._index, ticket.member, None)]
        await self._store.write(space_of(ticket.key), {self._row(ticket): None}, ranks=ranks)

    async def postpone(self, tickets: list[Ticket], seconds: float = 0) -> None:
        due_at = time.time() + seconds
        await self._store.rank([Rank(self._index, ticket.member, due_at) for ticket in tickets])

    async def give_up(self, queued: Queued, reason: str) -> None:
        """The alert stays in the index until its dead letter is made, in case this event is lost."""
        ticket = Ticket.of(queued.alert)
        again = Rank(self._index, ticket.member, time.time() + _BURY_AGAIN_SECONDS)
        if await self._change(queued, queued.model_copy(update={"state": "given_up", "reason": reason}), [again]):
            event = {"route": self.name, "id": queued.alert.id, **ticket._asdict()}
            await self._bus.publish(ALERTS, jsontext.encode(event), key=ticket.task_id)

    async def bury_or_revive(self, ticket: Ticket) -> None:
        """An event on `ALERTS` makes a dead letter the first time. When it comes again, someone has retried it."""
        [row] = await self._store.read(space_of(ticket.key), [self._row(ticket)])
        queued = Queued.model_validate_json(row) if row else None
        if queued and queued.state == "given_up":
            ranks = [Rank(self._index, ticket.member, None)]
            ranks += [Rank(self._dead_index, ticket.member, time.time())] if self._settings.bus is None else []
            if await self._change(queued, queued.model_copy(update={"state": "dead"}), ranks):
                raise Poison(f"the {ticket.kind} alert did not reach route {self.name!r}: {queued.reason}")
        elif queued and queued.state == "dead":
            ranks = [Rank(self._index, ticket.member, time.time()), Rank(self._dead_index, ticket.member, None)]
            await self._change(queued, Queued(alert=queued.alert, queued_at=time.time()), ranks)

    async def revive_forgotten(self) -> None:
        """The in-process bus forgets its dead letters when it stops, so each start tries those alerts again."""
        oldest = time.time() - self._settings.bus_dead_retention_seconds
        while found := await self._store.ranked(self._dead_index, limit=100):
            for member, buried_at in found:
                if buried_at >= oldest:
                    await self.bury_or_revive(Ticket(*jsontext.decode(member)))
                await self._store.rank([Rank(self._dead_index, member, None)])

    async def _change(self, before: Queued, after: Queued, ranks: list[Rank]) -> bool:
        ticket = Ticket.of(before.alert)
        space, name = space_of(ticket.key), self._row(ticket)
        [row] = await self._store.read(space, [name])
        if row is None or Queued.model_validate_json(row) != before:
            return False
        return await self._store.write(space, {name: dump(after)}, expect={name: row}, ranks=ranks)

    def _row(self, ticket: Ticket) -> str:
        return f"alert:{ticket.step}:{ticket.kind}:{self.name}"
