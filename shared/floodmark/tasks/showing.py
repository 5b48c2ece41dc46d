"""Shows any past context again, from the store."""

from floodmark import jsontext
from floodmark.history import StepRecord, TaskKey, rendering
from floodmark.tasks.records import Records
from floodmark.wire import Context


async def show_again(records: Records, record: StepRecord) -> Context:
    key, frame = TaskKey(record.outcome.tenant, record.outcome.task_id), record.frame
    stored = await records.preamble(key, frame)
    preamble = rendering.Preamble(jsontext.well_formed(stored.head), stored.system, stored.tools)
    messages = None
    if rendering.wants_messages(record):
        view = await records.view(key, 0 if record.outcome.mode == "shadow" else frame.view)
        bodies = await records.bodies(key, view.visible(frame.branch))
        if record.outcome.mode == "shadow":
            messages = rendering.render(frame, stored, view, bodies)
        else:
            bodies = {seq: jsontext.well_formed(body) for seq, body in bodies.items()}
            messages = rendering.render(frame, preamble, view, bodies)
    return rendering.context_of(record, preamble, messages)
