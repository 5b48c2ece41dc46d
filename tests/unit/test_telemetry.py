"""Metrics, spans and logs say what happened, and nothing of what was said."""

import json
import logging
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families

from floodmark import telemetry
from floodmark.errors import ConfigurationError, Rejected
from floodmark.history import Summary
from floodmark.settings import load_settings
from floodmark.telemetry.logs import configure_logs
from floodmark.telemetry.providers import exports, open_telemetry
from floodmark.telemetry.sinks import sinks
from floodmark.wire import Action, Budget, Marks, Outcome, RecallStats

TRACE_ID, PARENT_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def outcome(**fields):
    budget = Budget(window=10_000, limit=7200, reserve=1000, system=0, tools=0, history=3000, current=1000, total=4000)
    usual = {"id": "c1", "tenant": "acme", "task_id": "secret-task", "step": 1, "at": datetime.now(UTC)}
    usual |= {"status": "ok", "task_status": "active", "level": 0, "ungoverned_tokens": 12_000, "appended": (0, 1)}
    return Outcome(budget=budget, marks=Marks(target=1, start=2, warning=3), **usual | fields)


@pytest.fixture
def measured():
    with open_telemetry(load_settings(metric_label_values=3), "meter") as opened:
        yield opened


def samples(measured, name):
    families = text_string_to_metric_families(measured.exposition().decode())
    return [sample for family in families for sample in family.samples if sample.name == f"floodmark_{name}"]


def total(measured, name, **labels):
    return sum(sample.value for sample in samples(measured, name) if labels.items() <= sample.labels.items())


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(sinks, "tracer", provider.get_tracer("test"))
    return exporter.get_finished_spans


@pytest.fixture
def logged(capsys):
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    root.handlers.clear()

    def logged(write, **settings):
        configure_logs(load_settings(**settings), service="meter")
        write()
        return [json.loads(line) for line in capsys.readouterr().err.splitlines()]

    yield logged
    root.handlers, root.level = handlers, level
    logging.getLogger("floodmark").setLevel(logging.NOTSET)
    logging.captureWarnings(False)


def test_unconfigured_calls_import_no_telemetry_library():
    program = """
import sys
from floodmark import telemetry
with telemetry.span("step", traceparent="00-x"):
    telemetry.record_rejection("conflict")
    print(telemetry.current_traceparent(), {"opentelemetry", "structlog", "prometheus_client"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "None set()\n"


def test_a_step_is_measured(measured):
    telemetry.record_outcome(
        outcome(
            task_type="coding",
            stage="plan",
            level=3,
            compacted=True,
            actions=[Action(kind="folded", tokens=900)],
            recall=RecallStats(hits=2, tokens=150),
            input_tokens=3900,
            output_tokens=70,
            latency_ms=20,
            degraded="half",
        )
    )
    assert total(measured, "steps_total", task_type="coding", stage="plan", level="3", status="ok") == 1
    assert total(measured, "compactions_total", task_type="coding", stage="plan") == 1
    assert total(measured, "water_level_sum") == 0.4
    assert total(measured, "compression_ratio_sum") == 3
    assert total(measured, "action_tokens_total", kind="folded") == 900
    assert total(measured, "usage_tokens_sum", gen_ai_token_type="output") == 70
    assert (total(measured, "recalls_total", result="hit"), total(measured, "backfill_tokens_total")) == (1, 150)
    assert total(measured, "step_duration_seconds_sum") == 0.02
    assert total(measured, "degradations_total", measure="half") == 1
    assert b"secret-task" not in measured.exposition() and b"acme" not in measured.exposition()


def test_a_pause_counts_once_and_never_in_shadow_mode(measured):
    assert [sample.value for sample in samples(measured, "pauses_total")] == [0]
    for fields in ({"id": "p1"}, {"id": "c2"}, {"id": "p1", "mode": "shadow"}):
        telemetry.record_outcome(outcome(status="paused", pause_id="p1", **fields))
    telemetry.record_outcome(outcome(resumed_pause_id="p1"))
    assert [total(measured, name) for name in ("pauses_total", "resumes_total", "water_level_count")] == [1, 1, 1]


def test_labels_that_callers_choose_are_capped_and_stay_text(measured):
    odd = '客服"\n} 1\\'
    for name in (odd, *(f"{number}" + "x" * 500 for number in range(50)), odd):
        telemetry.record_outcome(outcome(task_type=name, stage=name, model=name, input_tokens=1))
    found = {sample.labels["task_type"]: sample.value for sample in samples(measured, "steps_total")}
    assert found == {odd: 2, "0" + "x" * 63: 1, "1" + "x" * 63: 1, "other": 48}
    assert len(samples(measured, "usage_tokens_count")) == 4


def test_summary_cost_alerts_and_rejections_are_counted(measured):
    cost = {"source_tokens": 900, "tokens": 80, "model_input_tokens": 1000}
    telemetry.record_block(Summary(first=0, last=9, text="", summariser="extractive", failure="timeout", **cost))
    telemetry.record_alert("critical", "feishu", "sent")
    telemetry.record_rejection("offset_gap")
    assert total(measured, "summaries_total", failure="timeout") == 1
    assert total(measured, "summary_tokens_total", kind="model_input") == 1000
    assert total(measured, "alerts_total", channel="feishu", result="sent") == 1
    assert total(measured, "rejections_total", code="offset_gap") == 1


def test_a_span_continues_the_callers_trace_and_describes_the_step(spans):
    with telemetry.span("step", traceparent=f"00-{TRACE_ID}-{PARENT_ID}-01", attributes={"absent": None}):
        telemetry.record_outcome(outcome(model="gpt-4o"))
        onward = telemetry.current_traceparent()
    [span] = spans()
    assert onward == f"00-{TRACE_ID}-{span.context.span_id:016x}-01"
    assert f"{span.parent.span_id:016x}" == PARENT_ID
    assert (span.attributes["gen_ai.request.model"], span.attributes["floodmark.context_tokens"]) == ("gpt-4o", 4000)


@pytest.mark.parametrize("traceparent", ["", "nonsense", f"00-{'0' * 32}-{PARENT_ID}-01", 7])
def test_a_broken_traceparent_starts_a_new_trace(spans, traceparent):
    with telemetry.span("step", traceparent=traceparent):
        pass
    assert spans()[0].parent is None


@pytest.mark.parametrize(("error", "kind"), [(KeyError("hunter2"), "KeyError"), (Rejected("gap", "hunter2"), "gap")])
def test_a_span_keeps_an_errors_kind_and_not_its_text(spans, error, kind):
    with pytest.raises(type(error)), telemetry.span("step"):
        raise error
    [span] = spans()
    assert (span.attributes["error.type"], span.status.is_ok) == (kind, False)
    assert "hunter2" not in span.to_json()


@pytest.mark.parametrize(
    ("variables", "signals"),
    [
        ({}, []),
        ({"SERVICE_NAME": "mine"}, []),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}, ["TRACES", "METRICS"]),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1"}, ["TRACES"]),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "METRICS_EXPORTER": "none"}, ["TRACES"]),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "SDK_DISABLED": "True"}, []),
        ({"METRICS_EXPORTER": "otlp"}, ["METRICS"]),
    ],
)
def test_nothing_is_exported_unless_asked_for(monkeypatch, variables, signals):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert [signal for signal in ("TRACES", "METRICS") if exports(signal)] == signals


@pytest.mark.parametrize(
    ("name", "value", "wording"),
    [("EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"), ("BSP_MAX_QUEUE_SIZE", "0", "max_queue_size")],
)
def test_a_wrong_variable_is_named(monkeypatch, name, value, wording):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv(f"OTEL_{name}", value)
    with pytest.raises(ConfigurationError, match=wording), open_telemetry(load_settings(), "meter"):
        pass


def test_logs_are_json_and_hold_no_secret_even_at_debug(logged, spans):
    secret = "hunter2"

    def write():
        logging.getLogger("httpx").info("HTTP Request: POST https://example.com/hook/%s", secret)
        logging.getLogger("openai").debug("Request options: %s", secret)
        logging.getLogger("other").warning(f"https://example.com/hook/{secret} or redis://:{secret}@cache:6379 failed")
        try:
            int(secret)
        except ValueError:
            with telemetry.span("step", traceparent=f"00-{TRACE_ID}-{PARENT_ID}-01"):
                logging.getLogger("floodmark.meter").debug("It broke", exc_info=True)

    warning, failure = events = logged(write, log_level="debug")
    assert secret not in json.dumps(events)
    assert warning["event"] == "https://example.com/… or redis://cache:6379 failed"
    assert (failure["level"], failure["service"], failure["trace_id"]) == ("debug", "meter", TRACE_ID)
    assert "ValueError" in failure["exception"] and "int(secret)" in failure["exception"]
