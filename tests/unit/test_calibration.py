import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodmark.providers.usage import output_tokens, prompt_tokens
from floodmark.tokens import Calibration
from floodmark_meter.step.calibration import observe

ANTHROPIC = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90, "output_tokens": 50}


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 900}},
        ANTHROPIC,
        {**ANTHROPIC, "server_tool_use": {"web_search_requests": 0}, "iterations": None},
        {"input_tokens": 1000, "cache_read_input_tokens": None, "output_tokens": 50},
        {"input_tokens": 9000, "output_tokens": 50, "iterations": [{"type": "message", **ANTHROPIC}, ANTHROPIC]},
        {"inputTokens": 100, "cacheReadInputTokens": 900, "outputTokens": 50},
        {"promptTokenCount": 1000, "cachedContentTokenCount": 9, "candidatesTokenCount": 20, "thoughtsTokenCount": 30},
        {"usage_metadata": {"prompt_token_count": 1000, "candidates_token_count": 50, "thoughts_token_count": None}},
        {"prompt_tokens": 1000, "prompt_cache_hit_tokens": 900, "completion_tokens": 50},
        {"prompt_tokens": 1000, "cache_read_input_tokens": 900, "completion_tokens": 50},
        {"input_tokens": 1000, "output_tokens": 50, "input_token_details": {"cache_read": 900}},
        {"prompt_tokens": 0, "completion_tokens": 0, **ANTHROPIC},
    ],
)
def test_each_providers_usage_gives_the_whole_request_and_reply(usage):
    assert (prompt_tokens(usage), output_tokens(usage)) == (1000, 50)


@pytest.mark.parametrize(
    "more", [{"server_tool_use": {"web_search_requests": 2}}, {"iterations": [{"type": "compaction", **ANTHROPIC}]}]
)
def test_server_side_work_is_not_the_size_of_the_request(more):
    assert prompt_tokens({**ANTHROPIC, **more}) is None


@pytest.mark.parametrize("value", [None, "many", -1, True, float("nan"), 10**30, [1], {}])
def test_junk_is_no_figure(value):
    for usage in (value, {"prompt_tokens": value, "completion_tokens": value}):
        assert (prompt_tokens(usage), output_tokens(usage)) == (None, None)


def trained(slope, offset=0, sizes=range(2000, 40_001, 2000)):
    calibration = Calibration(slope=1.1)
    for counted in sizes:
        calibration = observe(calibration, counted, round(slope * counted + offset))
    return calibration


@pytest.mark.parametrize("offset", [0, 400, 15_000])
@pytest.mark.parametrize("slope", [0.7, 1, 1.4, 4])
def test_the_line_holds_after_a_compaction_and_for_further_growth(slope, offset):
    calibration = trained(slope, offset)
    for counted in (8000, 20_000, 80_000):
        assert calibration.corrected(counted) == pytest.approx(slope * counted + offset, rel=0.03)


@pytest.mark.parametrize("counted", [3000, 50_000])
def test_one_report_of_four_times_as_much_scales_both_ways(counted):
    calibration = observe(Calibration(), counted, 4 * counted)
    for other in (counted // 2, counted * 2):
        assert calibration.corrected(other) == pytest.approx(4 * other, rel=0.06)


def test_a_hidden_prompt_is_an_offset():
    assert observe(Calibration(), 100, 17_100).corrected(5000) == 22_000


@pytest.mark.parametrize("factor", [0, 0.1, 10])
@pytest.mark.parametrize("slope", [1, 4])
def test_one_absurd_report_changes_no_estimate(slope, factor):
    before = trained(slope)
    after = observe(before, 42_000, round(42_000 * slope * factor))
    assert after.corrected(44_000) == before.corrected(44_000)


@pytest.mark.parametrize("counted", [500, 2000, 50_000])
@pytest.mark.parametrize("factor", [0, 0.1, 10])
def test_an_absurd_first_report_is_put_right_by_the_second(counted, factor):
    calibration = observe(Calibration(), counted, round(counted * factor))
    calibration = observe(calibration, counted + 100, counted + 100)
    assert calibration.corrected(2 * counted) == pytest.approx(2 * counted, rel=0.01)


def test_a_surprise_that_repeats_is_believed():
    calibration = trained(1, sizes=[500, 1000])
    for counted in (1100, 1200):
        calibration = observe(calibration, counted, counted + 20_000)
    assert calibration.corrected(1300) == pytest.approx(21_300, rel=0.01)


REPORTS = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 10**7)), max_size=12)


@settings(derandomize=True, deadline=None)
@given(REPORTS, st.integers(0, 10**6))
def test_any_reports_leave_a_sane_invertible_line_that_can_be_stored(reports, counted):
    calibration = Calibration()
    for report in reports:
        calibration = observe(calibration, *report)
    assert 0.5 <= calibration.slope <= 4.5 + 1e-9
    assert calibration.corrected(0) >= 0
    tokens = calibration.corrected(counted)
    most = calibration.countable(tokens)
    assert most >= counted
    assert calibration.corrected(most) <= tokens < calibration.corrected(most + 1)
    assert Calibration.model_validate_json(calibration.model_dump_json()) == calibration
