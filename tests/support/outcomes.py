"""Outcomes made to order, and tasks that have them, for testing what follows the meter."""

import time
from datetime import UTC, datetime, timedelta

from floodmark import jsontext
from floodmark.bus import OUTCOMES
from floodmark.history import ContextRecipe, StepRecord, TaskKey, TaskState
from floodmark.history.log import Branch
from floodmark.history.state import TaskOptions
from floodmark.tasks.records import Commit
from floodmark.wire import Budget, Marks, Outcome, Pause

START = datetime(2026, 3, 1, 9, tzinfo=UTC)


def outcome(step=1, *, seconds=0, total=3000, pauses=False, **fields):
    """The room is 10,000 tokens above 1,000 of overhead, so the warning mark is at 10,500."""
    budget = Budget(window=16_000, limit=11_000, reserve=2250, system=400, tools=600, history=0, current=0, total=total)
    given = {"id": f"c{step}", "tenant": "default", "task_id": "report-7", "at": START + timedelta(seconds=seconds)}
    given |= {"status": "ok", "task_status": "active", "level": 0, "appended": (2 * step, 2 * step + 2)}
    if pauses:
        given |= {"status": "paused", "task_status": "paused", "level": 4, "pause_id": given["id"]}
    marks = Marks(target=6000, start=9800, warning=10_500)
    return Outcome(step=step, budget=budget, marks=marks, ungoverned_tokens=total, **given | fields)


def pause(**fields):
    given = {"id": "c1", "reason": "cannot_fit", "message": "What must be kept takes 20,000 tokens."}
    given |= {"done": ["Read the ledger"], "open": ["Write the report"], "options": [{"window": 32_000}]}
    return Pause(**given | fields)


async def commit_step(runtime, task_id="report-7", *, tenant="default", **fields):
    """Stores and announces the task's next step, as the meter does."""
    key, now = TaskKey(tenant, task_id), time.time()
    before = await runtime.records.state(key)
    made = outcome(before.steps + 1 if before else 1, tenant=tenant, task_id=task_id, **fields)
    unset = dict.fromkeys(["head", "system", "tools", "model", "max_output_tokens"])
    frame = ContextRecipe(format="openai", branch=Branch(), view=0, head_length=0, **unset)
    record = StepRecord(outcome=made, frame=frame, pause=pause(id=made.pause_id) if made.pause_id else None)
    state = TaskState(
        epoch="e",
        scale=("o200k_base", "other"),
        created_at=now,
        updated_at=now,
        status=made.task_status,
        terms=TaskOptions(),
        last=record,
    )
    assert await runtime.records.commit(key, before, Commit(state))
    await runtime.bus.publish(OUTCOMES, jsontext.encode(made.model_dump(mode="json")), key=task_id)
    return made
