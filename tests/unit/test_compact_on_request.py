"""A step's `compact`."""

import pytest

from floodmark import Client
from tests.support.histories import exchange, user
from tests.support.stepping import Bench, long_run, prose

HISTORY, _ = long_run(exchanges=18)


@pytest.fixture
def bench():
    with Bench(window=10_000) as bench:
        yield bench


@pytest.mark.parametrize("messages", [None, HISTORY, HISTORY + exchange("openai", "read", {}, "Nothing.")])
def test_it_compacts_under_the_mark_and_only_once(bench, messages):
    whole = bench.step(HISTORY)
    context = bench.step(messages, compact={"hint": "part 3"})
    assert whole["level"] == 0 < context["level"]
    assert context["budget"]["total"] < 0.8 * whole["budget"]["total"]
    assert bench.step(messages, compact={"hint": "part 3"}, meter=bench.new_meter()) == context
    assert bench.step(messages, compact={"hint": "part 3"}, ephemeral="Noon.")["actions"] == []
    assert bench.step(messages, compact={"hint": "part 4"})["status"] == "ok"
    assert bench.history() == (messages or HISTORY)


def test_it_is_not_remembered(bench):
    context = bench.step(HISTORY, compact={})
    new = exchange("openai", "read", {}, prose(300))
    assert bench.step(HISTORY + new)["messages"] == context["messages"] + new


def test_asking_at_every_step_is_not_thrashing(bench):
    history = [user("", "Wait for the build.")]
    for _ in range(8):
        history += exchange("openai", "status", {}, "Still running.")
        assert bench.step(history, compact={})["status"] == "ok"


def test_it_ends_no_pause_and_shortens_nothing_in_shadow_mode(bench):
    context = bench.step(HISTORY, compact={}, mode="shadow")
    assert (context["messages"], context["shadow"]["level"] > 0) == (HISTORY, True)
    paused = bench.step([*HISTORY, user("", prose(12_000))])
    assert bench.step(compact={})["pause"] == paused["pause"]


@pytest.mark.parametrize("compact", ["now", {"hints": "a"}, {"hint": 3}, {"hint": "a" * 2001}])
def test_a_bad_request_is_refused_by_name(bench, compact):
    assert "compact" in bench.step(HISTORY, compact=compact)["error"]["message"]


def test_through_the_client():
    with Client() as client:
        task = client.task("audit", model="gpt-4o", window=10_000)
        assert task.prepare(HISTORY).level == 0
        context = task.prepare(compact={})
        assert context.level > 0 and task.prepare(HISTORY).messages == context.messages


def test_true_asks_for_a_compaction_with_no_hint():
    with Bench(window=16_000) as bench:
        assert bench.step(long_run()[0], compact=False)["level"] == 0
        assert bench.step(compact=True)["level"] == 1
