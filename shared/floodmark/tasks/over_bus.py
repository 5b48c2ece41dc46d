"""`SendStep` and `Recall`, for a meter or an archiver in another process."""

import uuid
from datetime import UTC, datetime, timedelta

from floodmark.bus import RECALLS, STEPS, Bus
from floodmark.jsontext import Json
from floodmark.wire import RecallReply, RecallRequest


async def step_over_bus(bus: Bus, fields: Json, size_bytes: int = 0, *, timeout_seconds: float) -> Json:
    if unnamed := fields.get("step_id") is None:
        fields["step_id"] = uuid.uuid4().hex
    key = str(fields.get("task_id"))
    reply = await bus.request(STEPS, fields, key=key, id_field="step_id", timeout_seconds=timeout_seconds)
    reply.pop("tenant", None)
    if unnamed:
        del reply["step_id"]
    return reply


async def recall_over_bus(bus: Bus, request: RecallRequest, *, timeout_seconds: float) -> RecallReply:
    expires_at = datetime.now(UTC) + timedelta(seconds=timeout_seconds)
    request = request.model_copy(update={"request_id": uuid.uuid4().hex, "expires_at": expires_at})
    event, key = request.model_dump(mode="json", exclude_none=True), request.task_id
    reply = await bus.request(RECALLS, event, key=key, id_field="request_id", timeout_seconds=timeout_seconds)
    return RecallReply.model_validate(reply)
