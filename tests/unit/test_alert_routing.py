from typing import get_args

import pytest

from floodmark.errors import ConfigurationError
from floodmark.settings import load_settings
from floodmark.settings.alerts import Channel
from floodmark_alerting.alert import Alert
from floodmark_alerting.outbox import Ticket
from floodmark_alerting.pacing import CARD_GAP_SECONDS, Pace, next_card
from floodmark_alerting.receivers import RECEIVERS
from floodmark_alerting.routing import names_for, routes_of
from tests.support.outcomes import outcome

ROUTES = """
webhook_url = "http://127.0.0.1/all"
[alert_routes.on-call]
channel = "feishu"
url = "http://127.0.0.1/on-call"
severities = ["critical", "escalation"]
[alert_routes.acme]
channel = "feishu"
url = "http://127.0.0.1/acme"
tenants = ["acme"]
task_types = ["audit"]
[alert_routes.on-call-audits]
channel = "feishu"
url = "http://127.0.0.1/on-call"
task_types = ["audit"]
"""


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("high_water", {}, ["webhook"]),
        ("paused", {"tenant": "acme"}, ["webhook", "on-call"]),
        ("resumed", {}, ["webhook", "on-call"]),
        ("paused", {"tenant": "acme", "task_type": "audit"}, ["webhook", "on-call", "acme"]),
        ("high_water", {"task_type": "audit"}, ["webhook", "on-call-audits"]),
    ],
)
def test_alerts_are_routed_by_severity_tenant_and_task_type_and_once_to_an_address(tmp_path, kind, fields, expected):
    (tmp_path / "f.toml").write_text(ROUTES)
    routes = routes_of(load_settings(config=tmp_path / "f.toml"))
    assert names_for(Alert.about(outcome(**fields), kind, {}), routes) == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"feishu_url": "open.feishu.example/hook/HIDDEN"}, "feishu_url.*https://"),
        ({"webhook_url": "http://127.0.0.1:HIDDEN/x"}, "webhook_url.*https://"),
        ({"webhook_secret": "my-HIDDEN-phrase"}, "webhook_secret.*openssl"),
        ({"feishu_mentions": "<at id=all>"}, "open ids"),
        ({"alert_routes": {"a": {"channel": "webhook", "url": "http://h", "secret": "HIDDEN!"}}}, "routes.a.*whsec_"),
        ({"alert_routes": {"a": {"channel": "feishu", "url": "http://h/HIDDEN", "tenant": "x"}}}, "routes.a.tenant"),
        ({"feishu_url": "http://h", "alert_routes": {"feishu": {"channel": "feishu", "url": "http://i"}}}, "is taken"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(settings, cause):
    with pytest.raises(ConfigurationError, match=cause) as failure:
        load_settings(**settings)
    assert "HIDDEN" not in str(failure.value)


def test_pasted_addresses_and_secrets_are_trimmed_and_never_shown():
    settings = load_settings(feishu_url=" http://127.0.0.1/HIDDEN\r\n", feishu_secret="HIDDEN\n")
    route = routes_of(settings)["feishu"]
    assert (route.url.get_secret_value(), route.secret.get_secret_value()) == ("http://127.0.0.1/HIDDEN", "HIDDEN")
    assert "HIDDEN" not in repr(settings) + repr(route)


def cards_for(arrivals):
    """(time, tickets) of each card, on a simulated clock."""
    pace, sent, now = Pace(), [], 1000.0
    waiting = {ticket: now + delay for ticket, delay in arrivals.items()}
    while waiting:
        if chosen := next_card({t: at for t, at in waiting.items() if at <= now}, pace, now, 15)[:400]:
            sent.append((now - 1000, chosen))
            pace.note_card(now)
            waiting = {ticket: at for ticket, at in waiting.items() if ticket not in chosen}
        now += CARD_GAP_SECONDS
    return sent


def ticket(task, kind="paused", step=1):
    return Ticket("default", str(task), step, kind)


def test_a_few_alerts_get_a_card_each_and_the_urgent_one_goes_first():
    tickets = [ticket(1, "high_water"), ticket(2), ticket(3)]
    assert [card for _, card in cards_for(dict.fromkeys(tickets, 0))] == [[tickets[1]], [tickets[2]], [tickets[0]]]


@pytest.mark.parametrize("seconds", [0, 5, 60])
def test_a_storm_becomes_a_few_cards_however_it_is_spread(seconds):
    sent = cards_for({ticket(n): seconds * n / 1000 for n in range(1000)})
    assert len(sent) <= 9
    assert sum(len(card) for _, card in sent) == 1000
    assert sent[-1][0] <= seconds + 18


def test_a_task_that_paused_again_is_last_told_of_as_paused():
    changes = [ticket(1, "paused", 1), ticket(1, "resumed", 2), ticket(1, "paused", 3)]
    assert [card[0] for _, card in cards_for(dict.fromkeys(changes[::-1], 0))] == changes


def test_backoff_grows_to_a_minute_and_heeds_retry_after():
    pace = Pace()
    waits = [pace.note_failure(0) for _ in range(2000)]
    assert waits[0] <= 1 < waits[1] < waits[4] < 45 <= waits[-1] <= 60
    assert (Pace().note_failure(120), Pace().note_failure(10**9)) == (120, 600)


def test_every_channel_that_the_settings_take_has_a_receiver():
    assert set(get_args(Channel)) == set(RECEIVERS)
