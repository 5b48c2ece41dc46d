"""Follows every task's steps, queues the alerts that they raise, and runs a sender for each route."""

import asyncio
import logging

from pydantic import TypeAdapter

from floodmark import jsontext
from floodmark.bus import OUTCOMES, Bus, Delivery, Poison
from floodmark.settings import Settings
from floodmark.tasks.follower import Batch, Follower
from floodmark.tasks.records import Records
from floodmark.telemetry import watch_backlog
from floodmark_alerting.outbox import ALERTS, FOLLOWER, Outbox, Ticket
from floodmark_alerting.posting import Poster
from floodmark_alerting.receivers import RECEIVERS
from floodmark_alerting.routing import names_for, routes_of
from floodmark_alerting.rules import Watch, evaluate
from floodmark_alerting.sender import Sender

log = logging.getLogger("floodmark.alerting")

_DRAIN_SECONDS = 3
_NO_EVENTS = "floodmark.none"


class Alerting:
    def __init__(self, settings: Settings, records: Records, bus: Bus) -> None:
        self._settings, self._routes = settings, routes_of(settings)
        self._poster = Poster(settings.alert_timeout_seconds)
        self._senders: dict[str, Sender] = {}
        for name, route in self._routes.items():
            receiver = RECEIVERS[route.channel](route, self._poster, settings.public_url)
            self._senders[name] = Sender(settings, records.store, Outbox(settings, records, bus, name), receiver)
        # With only the log to write to, the follower's sweep is soon enough, and costs the steps beside it less.
        topic = OUTCOMES if self._routes or settings.bus else _NO_EVENTS
        self._follower = Follower(records, bus, FOLLOWER, self._handle, topic=topic)
        bus.subscribe(ALERTS, FOLLOWER, self._hear_given_up)

    async def start(self) -> None:
        if self._routes and not self._settings.public_url:
            log.warning("Alerts will have no link to their task. Set FLOODMARK_PUBLIC_URL to the gateway's address.")
        for name, sender in self._senders.items():
            watch_backlog(f"alerts/{name}", sender.outbox.backlog)
            if self._settings.bus is None:
                await sender.outbox.revive_forgotten()
            sender.start()
        await self._follower.start()

    async def stop(self) -> None:
        await self._follower.stop()
        await asyncio.gather(*(sender.stop(_DRAIN_SECONDS) for sender in self._senders.values()))
        await self._poster.close()

    def alive(self) -> bool:
        return self._follower.alive() and all(sender.alive() for sender in self._senders.values())

    async def _handle(self, batch: Batch) -> None:
        watch = Watch.model_validate(batch.memo)
        for record in batch.steps:
            for alert in evaluate(record.outcome, self._settings.policy(record.outcome.task_type), watch):
                if alert.kind == "paused" and record.pause:
                    alert.figures["reason"] = record.pause.reason
                level = logging.WARNING if alert.kind == "paused" else logging.INFO
                cause = record.pause.message if record.pause else alert.figures
                log.log(level, "Task %r of tenant %r: %s. %s", alert.task_id, alert.tenant, alert.kind, cause)
                for name in names_for(alert, self._routes):
                    self._senders[name].outbox.add(batch, alert)
        batch.memo = watch.model_dump(mode="json")

    async def _hear_given_up(self, delivery: Delivery) -> None:
        try:
            event = jsontext.decode(delivery.body)
            ticket = TypeAdapter(Ticket).validate_python([event[field] for field in Ticket._fields])
            name = str(event["route"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Poison("the event does not name an alert and its route") from None
        if name not in self._senders:
            raise Poison(f"there is no alert route {name!r} in the settings")
        await self._senders[name].outbox.bury_or_revive(ticket)
