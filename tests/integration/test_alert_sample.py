from floodmark.settings import load_settings
from floodmark_alerting.sample import send_sample
from tests.support.receivers import FeishuBot, WebhookReceiver, card_text


async def sample(**settings):
    return {result.channel: (result.ok, result.detail) for result in await send_sample(load_settings(**settings))}


async def test_every_receiver_gets_a_sample_marked_as_one_and_its_reply_is_reported():
    with FeishuBot(keyword="告警") as bot, WebhookReceiver() as hook:
        routes = {"audit": hook.route(tenants=["acme"])}
        results = await sample(**bot.settings, feishu_keyword="告警", alert_routes=routes)
    assert results["audit"] == (True, "HTTP 200. It said: thanks")
    assert results["feishu"][0] and "success" in results["feishu"][1]
    assert "This is a test" in card_text(bot.cards[0])
    assert hook.events[0]["type"] == "alert.test"


async def test_each_failure_names_its_cause_and_not_the_address():
    with FeishuBot(keyword="告警") as bot, WebhookReceiver() as hook, WebhookReceiver(listening=False) as down:
        routes = {
            "signing secret is wrong": bot.route(secret="wrong"),
            "wants a keyword": bot.route(),
            "wrong or revoked": bot.route(url=bot.url + "x"),
            "not a Feishu bot's reply": bot.route(url=hook.url),
            "HTTP 401 (unsigned": hook.route(secret=None),
            "Cannot POST /hooks/…": hook.route(url=hook.url + "x"),
            "cannot connect": down.route(),
        }
        results = await sample(alert_routes=routes)
    assert results.keys() == routes.keys()
    for cause, (ok, detail) in results.items():
        assert not ok and cause in detail and "secret-" not in detail


async def test_a_receiver_that_never_answers_times_out():
    with WebhookReceiver() as hook:
        hook.answering.clear()
        assert await sample(**hook.settings, alert_timeout_seconds=0.1) == {
            "webhook": (False, "no answer within 0.1 s")
        }


async def test_a_redirect_is_not_followed():
    with WebhookReceiver() as other, WebhookReceiver(replies=[(307, "", {"location": other.url})]) as hook:
        ok, detail = (await sample(**hook.settings))["webhook"]
    assert not ok and "final address" in detail and not other.requests


async def test_while_a_secret_is_rotated_either_one_verifies():
    with WebhookReceiver() as old, WebhookReceiver(secret="whsec_" + "bmV3" * 8) as new:
        routes = {str(each.port): each.route(secret=f"{new.secret} {old.secret}") for each in (old, new)}
        assert [ok for ok, _ in (await sample(alert_routes=routes)).values()] == [True, True]


async def test_with_no_receiver_there_is_nothing_to_report():
    assert await sample() == {}
