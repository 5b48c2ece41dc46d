"""A real run on Redis, as an OTLP collector and a real Prometheus see it."""

import json
import math
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml

from floodmark_host.replay.readers.sample import sample_run
from tests.support.collector import Collector
from tests.support.provider import MockProvider
from tests.support.running import Floodmark
from tests.support.servers import RedisServer, free_port, missing

DEPLOY = Path(__file__).parents[2] / "deploy"
TRACE_ID, CALLER_SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TOO_LONG = {"status": 400, "body": {"error": {"code": "context_length_exceeded", "message": "Too many tokens."}}}


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return value


def program(name):
    return shutil.which(name) or missing(f"This test needs {name} on the PATH (apt or brew install prometheus).")


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    """Steps enter by a gateway of their own, and cross the bus to a process with every other service."""
    with ExitStack() as stack:
        redis, collector = stack.enter_context(RedisServer()), stack.enter_context(Collector())
        model = stack.enter_context(MockProvider(script=lambda _: "fm:2 Nothing of note."))
        variables = {
            "FLOODMARK_SUMMARY_MODEL": "small",
            "FLOODMARK_SUMMARY_URL": model.openai_url,
            "FLOODMARK_BUS": redis.url,
            "FLOODMARK_DATA_DIR": tmp_path_factory.mktemp("data"),
            "FLOODMARK_WEBHOOK_URL": f"{collector.url}/hook/private-hook",
            "FLOODMARK_LOG_LEVEL": "debug",
            "FLOODMARK_RECALL_DEADLINE_SECONDS": 30,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_BSP_SCHEDULE_DELAY": 100,
            "OTEL_METRIC_EXPORT_INTERVAL": 1000,
        }
        processes = [stack.enter_context(Floodmark(*words, env=variables)) for words in (["up"], ["run", "gateway"])]
        http = stack.enter_context(httpx.Client(base_url=processes[1].url, trust_env=False, timeout=60))
        yield SimpleNamespace(http=http, collector=collector, processes=processes)


@pytest.fixture
def ask_prometheus(system, tmp_path):
    targets = [f"127.0.0.1:{process.port}" for process in system.processes]
    job = {"job_name": "floodmark", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    options = {"config.file": "prometheus.yaml", "storage.tsdb.path": "data", "web.listen-address": address}
    command = [program("prometheus"), *(f"--{name}={value}" for name, value in options.items())]

    def ask(query):
        try:
            reply = system.http.get(f"http://{address}/api/v1/query", params={"query": query})
        except httpx.TransportError:
            return []
        assert reply.status_code in (200, 503), f"{query}: {reply.text}"
        rows = reply.json()["data"]["result"] if reply.is_success else []
        return [value for row in rows if math.isfinite(value := float(row["value"][1]))]

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            yield ask
        finally:
            server.kill()


def exercise(system, task_id):
    """Every rung, a provider error, a pause with its alert, and a refused step."""

    def step(**fields):
        return system.http.post("/v1/steps", json={"task_id": task_id, "task_type": "coding", **fields}).json()

    run, usage = sample_run(), None
    for start, end in zip([0, *run.calls], run.calls, strict=False):
        context = step(window=3000, offset=start, messages=run.messages[start:end], usage=usage, stage="convert")
        usage = {"prompt_tokens": context["budget"]["total"], "completion_tokens": 40}
    step(provider_error=TOO_LONG)
    assert step(offset=end, messages=[{"role": "user", "content": "word " * 5000}])["status"] == "paused"
    assert step(offset=10_000)["status"] == "rejected"


def test_one_trace_follows_a_step_from_the_caller_to_the_consumers(system):
    step = {"task_id": "traced", "model": "gpt-4o", "messages": [{"role": "user", "content": "private words"}]}
    system.http.post("/v1/steps", json=step, headers={"traceparent": f"00-{TRACE_ID}-{CALLER_SPAN}-01"})

    def trace():
        return {span.name: span for span in system.collector.spans() if span.trace_id == TRACE_ID}

    assert eventually(lambda: {"floodmark.step", "floodmark.archiver", "floodmark.alerting"} <= set(trace()))
    meter = trace()["floodmark.step"]
    assert (meter.service, meter.parent_id) == ("floodmark", CALLER_SPAN)
    assert (meter.attributes["gen_ai.conversation.id"], meter.attributes["gen_ai.request.model"]) == (
        "traced",
        "gpt-4o",
    )
    assert trace()["floodmark.archiver"].parent_id == trace()["floodmark.alerting"].parent_id == meter.span_id
    assert eventually(lambda: "floodmark.steps" in system.collector.metric_names())
    assert not any(b"private" in body for body in system.collector.bodies["/v1/traces"])


def test_every_query_of_the_dashboard_and_the_rules_finds_data(system, ask_prometheus):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    queries = [re.sub(r"\$__\w+", "5m", query).replace("$task_type", "coding") for query in queries]
    rules = yaml.safe_load((DEPLOY / "prometheus/rules.yaml").read_text())["groups"][0]["rules"]
    queries += {name for rule in rules for name in re.findall(r"floodmark_\w+", rule["expr"])}
    # A rate needs its series to grow between two scrapes.
    exercise(system, "first")
    assert eventually(lambda: ask_prometheus("floodmark_rejections_total"))
    exercise(system, "second")
    eventually(lambda: all(map(ask_prometheus, queries)))
    assert [query for query in queries if not ask_prometheus(query)] == []
    assert eventually(lambda: ask_prometheus("max(floodmark_paused_tasks)") == [2])
    assert eventually(lambda: ask_prometheus("sum(floodmark_pauses_total)") == [2])
    assert not any("private" in process.logs for process in system.processes)


def test_the_rules_fire_when_they_should():
    command = [program("promtool"), "test", "rules", DEPLOY / "prometheus/rules.test.yaml"]
    tested = subprocess.run(command, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout + tested.stderr
