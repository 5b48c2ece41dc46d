"""The instruments, and how events become measurements."""

from collections.abc import Awaitable, Callable, Iterable

from opentelemetry.metrics import CallbackOptions, CallbackT, Histogram, Meter, Observation

from floodmark.history import Summary
from floodmark.telemetry.labels import CappedLabel
from floodmark.wire import Outcome

_TOKENS = [4**power for power in range(3, 12)]
_SHARES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
_RATIOS = [1, 1.5, 2, 3, 5, 10, 20, 50, 100]
_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10]


class Metrics:
    def __init__(self, meter: Meter, label_values: int) -> None:
        self.backlogs: dict[str, Callable[[], Awaitable[int]]] = {}
        self.lags: dict[str, int] = {}
        """The latest answers of `backlogs`."""
        self.dead_letters = 0
        self.paused_tasks: int | None = None
        self.ready = False
        self._task_type, self._stage, self._model, self._channel = (CappedLabel(label_values) for _ in range(4))

        def histogram(name: str, unit: str, description: str, bounds: Iterable[float]) -> Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=list(bounds))

        def latest(figure: Callable[[], int | None]) -> list[CallbackT]:
            return [lambda _: [] if (value := figure()) is None else [Observation(int(value))]]

        counter, gauge, total = meter.create_counter, meter.create_observable_gauge, meter.create_observable_counter
        self._steps = counter("floodmark.steps", "{step}", "Committed steps, by the deepest rung they rely on.")
        self._actions = counter("floodmark.actions", "{action}", "What the rungs did.")
        self._action_tokens = counter("floodmark.action.tokens", "{token}", "Tokens that actions freed or added.")
        self._compactions = counter("floodmark.compactions", "{compaction}", "Steps that compacted.")
        self._pauses = counter("floodmark.pauses", "{pause}", "Pauses begun.")
        self._resumes = counter("floodmark.resumes", "{pause}", "Pauses ended.")
        self._degradations = counter("floodmark.degradations", "{step}", "Emergency measures after provider errors.")
        self._provider_errors = counter("floodmark.provider.errors", "{error}", "Provider errors, by diagnosis.")
        self._recalls = counter("floodmark.recalls", "{recall}", "Recalls for backfill: hit, miss or timeout.")
        self._backfill = counter("floodmark.backfill.tokens", "{token}", "Recalled tokens put into contexts.")
        self._ungoverned = counter("floodmark.ungoverned.tokens", "{token}", "Input that whole histories would make.")
        self._rejections = counter("floodmark.rejections", "{step}", "Refused steps.")
        self._summaries = counter("floodmark.summaries", "{block}", "Block summaries written.")
        self._summary_tokens = counter("floodmark.summary.tokens", "{token}", "What summaries cover, take and cost.")
        self._alerts = counter("floodmark.alerts", "{alert}", "Attempts to deliver an alert.")
        self._responses = counter("floodmark.http.responses", "{response}", "The gateway's answers, by status.")
        self._bypasses = counter("floodmark.bypasses", "{request}", "Proxied requests that went round an outage.")
        self._context = histogram("floodmark.context.tokens", "{token}", "The input of each context.", _TOKENS)
        self._usage = histogram("floodmark.usage.tokens", "{token}", "Tokens a call, as providers report.", _TOKENS)
        self._water = histogram("floodmark.water.level", "", "A context's share of its window.", _SHARES)
        self._compression = histogram("floodmark.compression.ratio", "", "Whole history over context.", _RATIOS)
        self._latency = histogram("floodmark.step.duration", "s", "The meter's time for a step.", _SECONDS)
        gauge("floodmark.consumer.lag", [self._observe_lags], "", "Work that waits.")
        gauge("floodmark.ready", latest(lambda: self.ready), "", "1 if /readyz would pass.")
        total("floodmark.dead.letters", latest(lambda: self.dead_letters), "", "Dead letters written.")
        gauge("floodmark.paused.tasks", latest(lambda: self.paused_tasks), "", "Tasks that wait.")
        # Prometheus sees no increase in a series that is born at 1, so those that its rules watch start at 0.
        self._pauses.add(0)
        self._resumes.add(0)
        for measure in ("reserve", "media", "half", "minimal", "pause"):
            self._degradations.add(0, {"measure": measure})

    def outcome(self, outcome: Outcome) -> None:
        labels = {"task_type": self._task_type(outcome.task_type), "mode": outcome.mode}
        staged = labels | {"stage": self._stage(outcome.stage)}
        total = outcome.budget.total
        self._steps.add(1, staged | {"level": str(outcome.level), "status": outcome.status})
        self._latency.record(outcome.latency_ms / 1000)
        if outcome.status == "ok" and outcome.task_status != "done":
            self._context.record(total, labels)
            self._ungoverned.add(outcome.ungoverned_tokens, labels)
            self._water.record(total / outcome.budget.window, labels)
        for direction, tokens in (("input", outcome.input_tokens), ("output", outcome.output_tokens)):
            if tokens is not None:
                model = self._model(outcome.model)
                self._usage.record(tokens, {"gen_ai.request.model": model, "gen_ai.token.type": direction})
        for action in outcome.actions:
            self._actions.add(1, staged | {"kind": action.kind})
            self._action_tokens.add(max(action.tokens, 0), labels | {"kind": action.kind})
        if outcome.compacted:
            self._compactions.add(1, staged | {"level": str(outcome.level)})
            self._compression.record(outcome.ungoverned_tokens / max(total, 1), labels)
        if recall := outcome.recall:
            result = "timeout" if recall.timed_out else "hit" if recall.hits else "miss"
            self._recalls.add(1, labels | {"result": result})
            self._backfill.add(recall.tokens, labels)
        if outcome.diagnosis:
            self._provider_errors.add(1, {"kind": outcome.diagnosis.kind})
        if outcome.mode == "govern":
            if outcome.pause_id == outcome.id:
                self._pauses.add(1)
            if outcome.resumed_pause_id:
                self._resumes.add(1)
            if outcome.degraded:
                self._degradations.add(1, {"measure": outcome.degraded})

    def rejection(self, code: str) -> None:
        self._rejections.add(1, {"code": code})

    def bypass(self, cause: str) -> None:
        self._bypasses.add(1, {"cause": cause})

    def block(self, block: Summary) -> None:
        summariser = {"summariser": self._model(block.summariser)}
        self._summaries.add(1, summariser | {"failure": block.failure or "none"})
        for kind, tokens in (
            ("source", block.source_tokens),
            ("block", block.tokens),
            ("model_input", block.model_input_tokens),
            ("model_output", block.model_output_tokens),
        ):
            self._summary_tokens.add(tokens, summariser | {"kind": kind})

    def alert(self, severity: str, channel: str, result: str) -> None:
        self._alerts.add(1, {"severity": severity, "channel": self._channel(channel), "result": result})

    def response(self, status: int) -> None:
        self._responses.add(1, {"status": str(status)})

    def _observe_lags(self, _: CallbackOptions) -> list[Observation]:
        return [Observation(lag, {"consumer": name}) for name, lag in self.lags.items()]
