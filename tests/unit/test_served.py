"""Read-back that a caller serves outside its history, at the wire."""

import pytest

from floodmark import RECALL_TOOL
from tests.support.histories import assistant, exchange, tool_schema, user
from tests.support.provider import FORMATS, refusal
from tests.support.stepping import Bench, kinds, long_run, prose, request_of, shown

WINDOW = 6000
each_format = pytest.mark.parametrize("format", FORMATS)


def bench_for(format):
    return Bench(format=format, window=WINDOW, max_output_tokens=300, tools=[tool_schema(format, "read")])


def a_round(format, answer="The walrus is in bay 4."):
    return {"reply": exchange(format, RECALL_TOOL, {"query": "walrus"}, answer)[:1], "answers": [answer]}


@each_format
def test_a_round_is_counted_kept_by_any_meter_and_gone_after_a_compaction(format):
    history, _ = long_run(format)
    with bench_for(format) as bench:
        first = bench.step(history, serves_recall=True)
        fields = {"parent": first["context_id"], "served": a_round(format)}
        second, repeat = bench.step(**fields), bench.step(**fields, meter=bench.new_meter())
        assert second["messages"] == repeat["messages"]
        assert second["messages"][:-2] == first["messages"]
        assert (second["next_offset"], kinds(second)) == (len(history), ["read_back"])
        assert second["budget"]["history"] > first["budget"]["history"]

        history += [assistant(format, "In bay 4."), user(format, "Thanks.")]
        third = bench.step(history, serves_recall=True, meter=bench.new_meter())
        assert third["messages"] == second["messages"] + history[-2:]
        assert bench.history() == history

        compacted = bench.step(history, serves_recall=True, compact={})
        assert ("walrus" in shown(compacted), compacted["serves_recall"]) == (False, True)


@each_format
@pytest.mark.parametrize("tokens", [1500, 4500, 20_000])
def test_a_round_of_any_size_fits_and_pauses_nothing(format, tokens):
    with bench_for(format) as bench:
        context = bench.step(long_run(format)[0], serves_recall=True)
        for salt in range(3):
            context = bench.step(parent=context["context_id"], served=a_round(format, prose(tokens, 900 + salt)))
            assert context["status"] == "ok"
            assert refusal(format, request_of(context), window=WINDOW) is None
    assert "Entry 900 " in shown(context) or tokens > 1500


def test_a_rewind_to_before_a_round_leaves_it_out():
    history, ends = long_run()
    with bench_for("openai") as bench:
        *_, before, last = bench.walk(history, ends, serves_recall=True)
        bench.step(parent=last["context_id"], served=a_round("openai"))
        assert bench.step(history[: ends[-2]], serves_recall=True, rewind=True)["messages"] == before["messages"]


@pytest.mark.parametrize(
    "served",
    [
        {"reply": []},
        {"reply": [user("openai", "Hello")], "shown": "Hello"},
        {"reply": [assistant("openai", "No call.")]},
        {"reply": exchange("openai", "read", {}, "")[:1]},
        a_round("openai") | {"answers": []},
    ],
)
def test_a_round_that_a_provider_would_refuse_is_rejected(served):
    with bench_for("openai") as bench:
        parent = bench.step(long_run()[0], serves_recall=True)["context_id"]
        assert bench.step(parent=parent, served=served)["error"]["code"] == "invalid_field"
        assert bench.step(served=a_round("openai"))["error"]["code"] == "invalid_field"
        assert bench.info().steps == 1
