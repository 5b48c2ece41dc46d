"""A clamp named in the settings, and the meter's checks on it."""

import logging

import pytest

from floodmark.errors import ConfigurationError
from floodmark.settings import load_settings
from tests.support.histories import exchange, user
from tests.support.stepping import Bench, prose

HISTORY = [user("", "Read it."), *exchange("openai", "read", {"path": "a"}, f"SECRET\n{prose(9000)}")]


def clamped(clamp=None, settings=None, **fields):
    with Bench({"clamp": clamp, **(settings or {})}, window=4000) as bench:
        return bench.step(HISTORY, **fields)["messages"][-1]["content"]


def raises(result):
    raise ValueError(result.text)


def test_it_is_told_of_the_call_and_the_limit():
    def describe(result):
        return f"{result.ref} {result.tool} {result.arguments} {result.max_tokens} {result.count('Hello')}"

    assert clamped(describe, tool_limits={"read": 100}) == 'fm:2 read {"path": "a"} 100 1'


def test_a_task_type_can_have_its_own():
    settings = {"task_types": {"audit": {"clamp": lambda result: result.ref}}}
    assert clamped(settings=settings, task_type="audit") == "fm:2" != clamped(settings=settings)


@pytest.mark.parametrize(
    ("clamp", "warning"),
    [
        (lambda result: None, None),
        (raises, "raised ValueError"),
        (lambda result: result.ref.encode(), "returned bytes"),
        (lambda result: f"{result.ref} \ud83d", "invalid Unicode"),
        (lambda result: f"{result.ref} {result.text}", "more than"),
        (lambda result: "", "reference"),
        (lambda result: f"SECRET {result.ref}0", "reference"),
    ],
)
def test_the_built_in_clamp_takes_over(caplog, clamp, warning):
    with caplog.at_level(logging.WARNING):
        assert clamped(clamp) == clamped()
    assert warning in caplog.text if warning else not caplog.text
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize("name", ["no_such_module:clamp", "json:no_such_clamp", "math:pi"])
def test_a_name_that_gives_no_function_is_refused(name):
    with pytest.raises(ConfigurationError, match="clamp"):
        load_settings(clamp=name)


def test_a_step_cannot_name_one():
    with Bench() as bench:
        assert bench.step(HISTORY, clamp="os:system")["error"]["code"] == "unknown_field"
