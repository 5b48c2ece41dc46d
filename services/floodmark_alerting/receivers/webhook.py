"""The generic webhook, to the Standard Webhooks specification."""

from datetime import UTC, datetime

from floodmark import jsontext
from floodmark.jsontext import Json
from floodmark_alerting.alert import Report
from floodmark_alerting.posting import Answer, Result
from floodmark_alerting.receivers.port import Receiver
from floodmark_alerting.wording import why

_GONE = 410
_BUSY = (429, 502, 503, 504)


def event_of(report: Report, language: str, public_url: str | None) -> Json:
    alert, pause = report
    data = alert.model_dump(mode="json", exclude={"kind", "at", "sample"})
    data |= {"severity": alert.severity, "message": why(report, language), "url": alert.link(public_url)}
    data["pause"] = pause.model_dump(mode="json") if pause else None
    kind = "alert.test" if alert.sample else f"task.{alert.kind}"
    return {"type": kind, "timestamp": alert.at.isoformat(), "data": data}


class Webhook(Receiver):
    async def send(self, report: Report) -> Result:
        from standardwebhooks import Webhook as Signer

        alert_id, now, route = report.alert.id, datetime.now(UTC), self.route
        body = jsontext.encode(event_of(report, route.language or "en", self.public_url))
        headers = {"webhook-id": alert_id, "webhook-timestamp": str(int(now.timestamp()))}
        if route.secret:
            secrets = route.secret.get_secret_value().split()
            headers["webhook-signature"] = " ".join(Signer(each).sign(alert_id, now, body.decode()) for each in secrets)
        return await self.poster.post(route.url, body, headers, interpret)


def interpret(answer: Answer) -> Result:
    detail = f"HTTP {answer.status}"
    if 200 <= answer.status < 300:
        return Result("sent", detail, answer)
    if 300 <= answer.status < 400:
        return Result("failed", f"{detail}: redirects are not followed, so give the final address", answer)
    if answer.status == _GONE:
        return Result("refused", f"{detail}: the receiver wants no more", answer)
    return Result("unavailable" if answer.status in _BUSY else "failed", detail, answer)
