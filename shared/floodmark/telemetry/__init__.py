"""What services report. Each call costs next to nothing until the host, or for traces the caller, turns it on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from floodmark.telemetry.sinks import sinks
from floodmark.telemetry.spans import annotate_step
from floodmark.telemetry.spans import current_traceparent as current_traceparent
from floodmark.telemetry.spans import span as span

if TYPE_CHECKING:
    from floodmark.history import Summary
    from floodmark.wire import Outcome


def record_outcome(outcome: Outcome) -> None:
    """Once for each committed step. Inside the step's span, it also describes that span."""
    annotate_step(outcome)
    if sinks.metrics:
        sinks.metrics.outcome(outcome)


def record_rejection(code: str) -> None:
    if sinks.metrics:
        sinks.metrics.rejection(code)


def record_bypass(cause: str) -> None:
    if sinks.metrics:
        sinks.metrics.bypass(cause)


def record_block(block: Summary) -> None:
    if sinks.metrics:
        sinks.metrics.block(block)


def record_alert(severity: str, channel: str, result: str) -> None:
    """`result` is `sent`, `retried` or `dead`. `channel` is a kind or a name, never an address."""
    if sinks.metrics:
        sinks.metrics.alert(severity, channel, result)


def watch_backlog(consumer_name: str, count: Callable[[], Awaitable[int]]) -> None:
    """Have `count` asked every few seconds how much work waits for this consumer."""
    if sinks.metrics:
        sinks.metrics.backlogs[consumer_name] = count
