"""Which receivers get an alert."""

from typing import get_args

from floodmark.settings.alerts import AlertRoute, AlertSettings, Channel
from floodmark_alerting.alert import SEVERITIES, Alert


def routes_of(settings: AlertSettings) -> dict[str, AlertRoute]:
    """Settings such as `feishu_url` and `feishu_secret` are short for a route named after its channel."""
    routes: dict[str, AlertRoute] = {}
    for channel in get_args(Channel):
        given = {name.removeprefix(f"{channel}_"): value for name, value in settings if name.startswith(f"{channel}_")}
        if given.get("url"):
            routes[channel] = AlertRoute(channel=channel, **given)
    return {
        name: route.model_copy(update={"language": route.language or settings.alert_language})
        for name, route in (routes | settings.alert_routes).items()
    }


def names_for(alert: Alert, routes: dict[str, AlertRoute]) -> list[str]:
    """Of several matching routes to one address, the first."""
    # Whoever heard of a pause hears of its end.
    severity = SEVERITIES["paused"] if alert.kind == "resumed" else alert.severity
    by_url: dict[str, str] = {}
    for name, route in routes.items():
        if (
            (not route.severities or severity in route.severities)
            and (not route.tenants or alert.tenant in route.tenants)
            and (not route.task_types or alert.task_type in route.task_types)
        ):
            by_url.setdefault(route.url.get_secret_value(), name)
    return list(by_url.values())
