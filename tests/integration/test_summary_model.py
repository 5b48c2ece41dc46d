"""The model path, through the real SDKs."""

import os
import re
import threading

import pytest

from floodmark.errors import ConfigurationError
from floodmark.settings import load_settings
from floodmark.summaries.sizing import count
from floodmark.summaries.writer import ModelWriter
from floodmark_compactor.endpoint import Endpoint
from tests.support.provider import Failure, MockProvider
from tests.support.runs import job_of, odd_table, shop_checks, user

NOTES = "fm:2 The shelves were counted in each shop."
RUN = [user("Check every shop."), *shop_checks(12)]
both_apis = pytest.mark.parametrize("api", ["openai", "anthropic"])


class Writer(ModelWriter):
    def __init__(self, url, model="small", **overrides):
        settings = load_settings(summary_model=model, summary_url=url, **overrides)
        endpoint = Endpoint(settings)
        self.close = endpoint.close
        super().__init__(
            settings, model, endpoint, window=settings.summary_window, price_ratio=settings.summary_price_ratio
        )


async def notes_of(writer, messages=RUN, max_tokens=400):
    tokens = sum(count(str(message["content"])) for message in messages)
    return await writer.write(job_of(messages, max_tokens, "Check every shop. " * 200), tokens)


async def written(provider, messages=RUN, max_tokens=400, **settings):
    writer = Writer(provider.openai_url, **settings)
    try:
        return await notes_of(writer, messages, max_tokens)
    finally:
        await writer.close()


def receipts(requests):
    return re.findall(r"RC-\d+", str([each.body for each in requests if each.status == 200]))


@both_apis
async def test_notes_are_written_and_their_tokens_recorded(api):
    with MockProvider(script=[NOTES], api_key="k1") as provider:
        notes = await written(provider, summary_api=api, summary_api_key="k1\n", summary_parameters={"top_p": 0.5})
    [request] = provider.requests
    assert (request.format, request.body["top_p"]) == (api, 0.5)
    assert [line.text for line in notes.lines] == ["The shelves were counted in each shop."]
    assert (notes.input_tokens, notes.output_tokens > 0) == (request.input_tokens, True)


@both_apis
async def test_what_the_environment_holds_for_a_provider_goes_to_no_other_host(api, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "ambient")
    monkeypatch.setenv(f"{api.upper()}_CUSTOM_HEADERS", "X-Token: ambient\nauthorization: Bearer ambient")
    with MockProvider(script=[NOTES]) as provider:
        assert (await written(provider, summary_api=api)).lines
    assert "ambient" not in str(provider.requests[0].headers)


async def test_with_no_url_the_sdk_finds_its_own(monkeypatch):
    with MockProvider(script=[NOTES], api_key="own") as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "own")
        writer = Writer(None, "claude-haiku-4-5")
        assert (await notes_of(writer)).lines
        await writer.close()


def chat(finish_reason="stop", **message):
    return Failure(200, body={"choices": [{"finish_reason": finish_reason, "message": message}]})


@pytest.mark.parametrize(
    ("api", "answer", "failure"),
    [
        ("openai", Failure(429, "private words", headers={"retry-after-ms": "1"}), "rate_limit"),
        ("anthropic", Failure(529, "private words", headers={"retry-after-ms": "1"}), "unavailable"),
        ("openai", Failure(401, "private words"), "unauthorised"),
        ("openai", Failure(400, "private words"), "bad_request"),
        ("openai", Failure(400, "The context length is exceeded"), "overflow"),
        ("openai", Failure(400, "rpc error: context deadline exceeded"), "bad_request"),
        ("openai", Failure(400, "max_tokens exceeds the limit of 4096"), "bad_request"),
        ("anthropic", Failure(400, "prompt is too long: 210000 tokens > 200000 maximum"), "overflow"),
        ("openai", Failure(200, body="<html>private words</html>"), "unavailable"),
        ("openai", Failure(200, body={"error": "private words"}), "unavailable"),
        ("openai", chat(content=None), "empty"),
        ("openai", chat("length", content=NOTES), "cut_off"),
        ("openai", chat(refusal="private words"), "refused"),
        ("anthropic", Failure(200, body={"content": [], "stop_reason": "refusal"}), "refused"),
        ("anthropic", Failure(200, body={"content": [], "stop_reason": "max_tokens"}), "cut_off"),
        ("openai", "fm:2 The till was short by 4,242.42.", "unfaithful"),
        ("openai", "Error: private words", "unstructured"),
    ],
)
async def test_a_failure_gives_no_notes_and_is_reported_by_kind(api, answer, failure, caplog):
    with MockProvider(script=lambda _: answer) as provider:
        notes = await written(provider, summary_api=api)
    assert (notes.lines, notes.failure) == ([], failure)
    assert failure in caplog.text
    assert "private words" not in caplog.text


async def test_an_answer_that_was_cut_off_keeps_its_whole_lines():
    with MockProvider(script=[chat("length", content=f"{NOTES}\nfm:4 Receipt RC-7001 is")]) as provider:
        notes = await written(provider)
    assert ([line.seq for line in notes.lines], notes.failure) == ([2], None)


async def test_a_model_that_hangs_is_given_up_and_then_left_alone_for_a_while():
    release = threading.Event()
    with MockProvider(script=lambda _: release.wait(60) and NOTES) as provider:
        writer = Writer(provider.openai_url, summary_timeout_seconds=0.2)
        failures = [(await notes_of(writer)).failure for _ in range(3)]
        release.set()
        await writer.close()
    assert failures == ["timeout"] * 3
    assert len(provider.requests) <= 1


async def test_one_long_turn_reaches_the_summariser():
    with MockProvider(script=lambda _: NOTES) as provider:
        await written(provider, [user("Check every shop."), *shop_checks(60)], summary_window=100_000)
    assert len(receipts(provider.requests)) == 60


@both_apis
async def test_input_over_the_summarisers_window_is_split_and_all_of_it_is_read(api):
    with MockProvider(window=8000, script=lambda _: NOTES) as provider:
        notes = await written(provider, shop_checks(80), summary_window=8000, summary_api=api)
    assert not provider.refusals
    assert receipts(provider.requests) == [f"RC-{7000 + number}" for number in range(80)]
    assert notes.input_tokens > 20_000


async def test_a_window_smaller_than_was_thought_is_learned():
    with MockProvider(window=8000, script=lambda _: NOTES) as provider:
        writer = Writer(provider.openai_url, summary_window=100_000)
        await notes_of(writer, shop_checks(80))
        assert receipts(provider.requests) == [f"RC-{7000 + number}" for number in range(80)]
        provider.requests.clear()
        assert (await notes_of(writer, shop_checks(80))).lines
        await writer.close()
    assert not provider.refusals


async def test_images_are_not_sent_to_the_summariser():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2_000_000}}
    messages = [*(user([{"type": "text", "text": "See this."}, image]) for _ in range(3)), *shop_checks(12)]
    with MockProvider(max_body_bytes=5_000_000, script=[NOTES]) as provider:
        assert (await written(provider, messages)).lines
    assert provider.requests[0].body_bytes < 50_000


@pytest.mark.parametrize(("price_ratio", "calls"), [(1, 0), (0.2, 1)])
async def test_nothing_is_spent_without_a_net_gain(price_ratio, calls):
    with MockProvider(script=[NOTES]) as provider:
        notes = await written(provider, summary_price_ratio=price_ratio)
    assert (len(provider.requests), notes.failure) == (calls, None if calls else "no_gain")


@pytest.mark.parametrize(("checks", "max_tokens"), [(3, 150), (8, 190), (120, 3000)])
async def test_by_default_a_model_is_used_for_small_and_large_ranges_in_a_small_window(checks, max_tokens):
    with MockProvider(window=4096, script=lambda _: NOTES) as provider:
        notes = await written(provider, shop_checks(checks), max_tokens, summary_window=4096)
    assert (notes.failure, provider.refusals, len(receipts(provider.requests))) == (None, [], checks)


async def test_a_model_that_wants_the_newer_name_for_the_cap_gets_it():
    refusal = Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    with MockProvider(script=lambda body: refusal if "max_tokens" in body else NOTES) as provider:
        assert (await written(provider)).lines


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"summary_url": "http://127.0.0.1:1/v1"}, "summary_model"),
        ({"proxy_summary_model": "cheap"}, "proxy_summaries"),
        ({"summary_url": "localhost:8000"}, "whole base URL"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(ConfigurationError, match=cause):
        load_settings(**settings)


def test_a_url_pasted_with_its_route_is_the_base_url():
    pasted = " http://127.0.0.1:1/v1/chat/completions\n"
    assert load_settings(summary_model="m", summary_url=pasted).summary_url == "http://127.0.0.1:1/v1"


@both_apis
@pytest.mark.skipif("LLAMA_SERVER_URL" not in os.environ, reason="Set LLAMA_SERVER_URL to a llama.cpp server's /v1.")
async def test_a_real_server_reads_the_range(api):
    messages = [*odd_table(), *shop_checks(3)]
    # The stated window is too large for a 2048-token server, so its real overflow error is met as well.
    options = {"summary_window": 8192, "summary_price_ratio": 0, "summary_timeout_seconds": 280}
    # A tiny model rambles on to any cap, which takes minutes on a busy processor.
    options["summary_parameters"] = {"max_tokens": 24}
    writer = Writer(os.environ["LLAMA_SERVER_URL"], summary_api=api, **options)
    notes = await notes_of(writer, messages, 200)
    await writer.close()
    print(notes)
    assert notes.failure in (None, "cut_off", "unstructured", "unfaithful")
    assert notes.input_tokens > 2048
    assert notes.output_tokens > 0
