"""A sample alert for every receiver, to check the settings by."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlsplit

from floodmark.settings import Settings
from floodmark.settings.alerts import AlertRoute
from floodmark.wire import DEFAULT_TENANT, Budget, Pause
from floodmark_alerting.alert import Alert, Report
from floodmark_alerting.posting import Poster, Result
from floodmark_alerting.receivers import RECEIVERS
from floodmark_alerting.routing import routes_of

_SHORTEST_TOKEN = 8


@dataclass(frozen=True)
class SampleResult:
    channel: str
    """The route's name."""
    ok: bool
    detail: str


async def send_sample(settings: Settings) -> list[SampleResult]:
    """One attempt each, whatever a route's filters say. The list is empty if no receiver is set."""
    poster, report, results = Poster(settings.alert_timeout_seconds), _sample(), []
    try:
        for name, route in routes_of(settings).items():
            result = await RECEIVERS[route.channel](route, poster, settings.public_url).send(report)
            results.append(SampleResult(name, result.verdict == "sent", _describe(result, route)))
    finally:
        await poster.close()
    return results


def _describe(result: Result, route: AlertRoute) -> str:
    said = result.answer.text
    # An error page may repeat the address that was asked for.
    url = urlsplit(route.url.get_secret_value())
    for part in (url.query, *url.path.split("/")):
        said = said.replace(part, "…") if len(part) >= _SHORTEST_TOKEN else said
    said = "".join(filter(str.isprintable, " ".join(said.split())))[:300]
    unsigned = "" if route.secret else " (unsigned: no secret is set)"
    return result.detail + unsigned + (f". It said: {said}" if said else "")


def _sample() -> Report:
    pause = Pause(
        id="sample",
        reason="cannot_fit",
        message="What must be kept takes 9,200 tokens, and the window is 8,192.",
        options=[{"window": 16_384}],
    )
    alert = Alert(
        id=f"alert_{uuid.uuid4().hex}",
        kind="paused",
        tenant=DEFAULT_TENANT,
        task_id="sample",
        task_type=None,
        step=1,
        at=datetime.now(UTC),
        model=None,
        level=4,
        budget=Budget(
            window=8192, limit=5734, reserve=1024, system=400, tools=800, history=0, current=8000, total=9200
        ),
        figures={"pause_id": pause.id, "reason": pause.reason},
        sample=True,
    )
    return Report(alert, pause)
