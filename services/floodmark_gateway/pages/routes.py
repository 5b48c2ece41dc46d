"""The list of tasks, and one task."""

from typing import get_args

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from floodmark.errors import Rejected
from floodmark.jsontext import Json
from floodmark.tasks.records import paused_index
from floodmark.wire import TaskStatus
from floodmark_gateway.bulk import BulkResume, resume_many
from floodmark_gateway.pages import comparison, curve
from floodmark_gateway.pages.rendering import HEADERS, asset
from floodmark_gateway.pages.visit import Visit, resume_of, to_same_page, visited
from floodmark_gateway.replies import status_of
from floodmark_gateway.report import report_of

router = APIRouter(include_in_schema=False)

_TASKS_PER_PAGE = 50
_REPORTED_STEPS = 2000
_METHODS = ["GET", "HEAD", "POST"]


@router.get("/")
async def home() -> Response:
    return RedirectResponse("./tasks")


@router.get("/floodmark.css")
async def style() -> Response:
    return Response(asset("style.css"), headers=HEADERS | {"cache-control": "max-age=300"}, media_type="text/css")


@router.api_route("/tasks", methods=_METHODS)
@visited
async def tasks_page(visit: Visit) -> Response:
    caller, page, problem = visit.caller, visit.number("page", 1), None
    if visit.form is not None:
        try:
            await resume_many(caller, BulkResume(all=True, resume=resume_of(visit.form)))
            return to_same_page(caller.request)
        except Rejected as refusal:
            problem = refusal
    status = next((each for each in get_args(TaskStatus) if each == visit.query("status")), None)
    found = await caller.tasks.listed(status=status, limit=_TASKS_PER_PAGE + 1, skip=(page - 1) * _TASKS_PER_PAGE)
    return visit.show(
        "tasks.html",
        400 if problem else 200,
        tasks=found[:_TASKS_PER_PAGE],
        more=len(found) > _TASKS_PER_PAGE,
        page=page,
        chosen=status,
        paused=await caller.tasks.records.store.count(paused_index(caller.ticket.tenant)),
        problem=problem,
        form=visit.form or {},
    )


@router.api_route("/tasks/{task_id}", methods=_METHODS)
@visited
async def task_page(visit: Visit) -> Response:
    caller, problem = visit.caller, None
    task_id, records = caller.request.path_params["task_id"], caller.tasks.records
    key = caller.tasks.key(task_id)
    state = await records.existing(key)
    if visit.form is not None:
        try:
            # A second tap, or a second person, must not resume a task that has gone on.
            if state.status == "paused":
                _check(await caller.tasks.resume(task_id, resume_of(visit.form).model_dump(exclude_none=True)))
            return to_same_page(caller.request, "resumed=1")
        except Rejected as refusal:
            problem = refusal
    page, number = visit.number("page", 1), min(visit.number("step", state.steps), state.steps)
    if ref := visit.query("ref"):
        [record] = await records.steps(key, [number])
        rows, more = await comparison.originals(records, key, record.frame, state.next_seq, ref, page)
        return visit.show("originals.html", task_id=task_id, step=number, ref=ref, rows=rows, more=more, page=page)
    near = await records.steps(key, numbers := curve.steps_around(number, state.steps))
    sampled = await records.steps(key, curve.steps_sampled(state.steps)) if len(near) < state.steps else []
    record = near[numbers.index(number)]
    rows, more = await comparison.compared(records, key, record, page)
    return visit.show(
        "task.html",
        status_of(problem.code) if problem else 200,
        task=await caller.tasks.info(task_id),
        report=await report_of(records, key, state, max_steps=_REPORTED_STEPS),
        curve=curve.curve_of([each.outcome for each in near]),
        overview=curve.curve_of([each.outcome for each in sampled]) if sampled else None,
        outcome=record.outcome,
        rows=rows,
        more=more,
        page=page,
        problem=problem,
        resumed=bool(visit.query("resumed")),
        form=visit.form or {},
    )


def _check(context: Json) -> None:
    if context["status"] == "rejected":
        raise Rejected(context["error"]["code"], context["error"]["message"])
