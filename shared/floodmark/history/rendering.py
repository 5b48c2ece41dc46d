"""A context is a pure function of the log and a view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from floodmark import providers
from floodmark.history.state import ContextRecipe, StepRecord
from floodmark.history.view import OWN_MESSAGE, WHOLE_MESSAGE, View
from floodmark.jsontext import Json
from floodmark.recall_tool import with_recall_tool
from floodmark.wire import Context, Format, ShadowReport

CONTINUE = "[Floodmark: your reply above was cut off. Continue from exactly where it stops; do not repeat any of it.]"


@dataclass(frozen=True)
class Preamble:
    """What comes before the history, and is never compacted."""

    head: list[Json]
    system: Any = None
    tools: list[Json] | None = None


def show(format: Format, view: View, seq: int, message: Json) -> Json:
    if whole := (faces := view.faces.get(seq, {})).get(WHOLE_MESSAGE):
        message = providers.assistant_message(whole)
    elif faces:
        message = providers.rewrite(format, message, faces)
    for note in view.notes.get(seq, ()):
        message = providers.with_note(format, message, note.text)
    return message


def own_message(view: View) -> list[Json]:
    notes = view.notes.get(OWN_MESSAGE)
    return [providers.user_message("\n\n".join(note.text for note in notes))] if notes else []


def continuation(partial: str | None) -> list[Json]:
    return (
        [providers.assistant_message(partial), providers.user_message(CONTINUE)] if partial and partial.strip() else []
    )


def assemble(frame: ContextRecipe, preamble: Preamble, body: Sequence[Json], marked: Sequence[int]) -> list[Json]:
    """`marked` lists the positions in `body` that hold cache markers."""
    messages = [*preamble.head, *body, *continuation(frame.partial)]
    if (
        len(messages) > len(preamble.head) + len(body)
        and body
        and frame.format != "responses"
        and _is_prefill(body[-1])
    ):
        prefill, partial = body[-1], frame.partial or ""
        is_text = isinstance(prefill["content"], str)
        joined = (
            prefill | {"content": prefill["content"] + partial}
            if is_text
            else providers.with_note(frame.format, prefill, partial)
        )
        messages[-3:-1] = [joined]
    if marked:
        taken = providers.marker_count([preamble.head, preamble.system, preamble.tools])
        providers.keep_newest_markers(messages, [len(preamble.head) + position for position in marked], taken)
    return messages


def _is_prefill(message: Json) -> bool:
    return message.get("role") == "assistant" and bool(message.get("content"))


def render(frame: ContextRecipe, preamble: Preamble, view: View, messages: Mapping[int, Json]) -> list[Json]:
    body = own_message(view) + [show(frame.format, view, seq, messages[seq]) for seq in view.visible(frame.branch)]
    return assemble(frame, preamble, body, [i for i, message in enumerate(body) if providers.marker_count(message)])


def wants_messages(record: StepRecord) -> bool:
    return not record.frame.final and (record.outcome.status == "ok" or record.outcome.mode == "shadow")


def context_of(record: StepRecord, preamble: Preamble, messages: list[Json] | None) -> Context:
    outcome, frame = record.outcome, record.frame
    context = Context(
        status=outcome.status,
        task_id=outcome.task_id,
        step_id=outcome.step_id,
        context_id=outcome.id,
        next_offset=frame.next_offset,
        format=frame.format,
        model=frame.model,
        level=outcome.level,
        budget=outcome.budget,
        actions=outcome.actions,
        diagnosis=outcome.diagnosis,
        notice=frame.notice,
        partial=frame.partial,
        pause=record.pause,
    )
    if outcome.mode == "shadow":
        total = outcome.budget.total
        saved = max(outcome.ungoverned_tokens - total, 0)
        context.shadow = ShadowReport(status=outcome.status, level=outcome.level, total=total, saved_tokens=saved)
        context.status, context.pause, context.level = "ok", None, 0
    if messages is not None:
        context.messages, context.system = messages, preamble.system
        context.tools = with_recall_tool(frame.format, preamble.tools) if frame.recall_tool else preamble.tools
        context.max_output_tokens = frame.max_output_tokens
    return context
