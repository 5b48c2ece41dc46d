"""Searching a task's past, and reading references back."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from floodmark.wire.context import Error, Reply
from floodmark.wire.step import DEFAULT_TENANT, Label, Moment, Name, ReplyTo, Request


class RecallQuery(Request):
    query: Annotated[str, Field(min_length=1)]
    limit: Annotated[int, Field(ge=1, le=100)] = 5
    since: Moment | None = None
    until: Moment | None = None
    own_task_only: bool = False
    """Leave out other tasks that share the `memory_id`."""
    within: Label | None = None
    """Only what these references stand for, such as `fm:12-40,fm:7@other-task`."""
    for_model: bool | None = None
    """As the recall tool searches: `;` parts several queries, and the hits are plain excerpts that together fit a
    page, with nothing that the task's context shows."""


class RecallRequest(Request):
    """On `floodmark.recalls`: a search, or with `ref` a read."""

    tenant: Name = DEFAULT_TENANT
    task_id: Name
    search: RecallQuery | None = None
    ref: Label | None = None
    page: Annotated[int, Field(ge=1)] = 1
    for_model: bool | None = None
    """Read as the recall tool does: without envelopes and escapes, and `ref` may be as a search's `within`."""
    relevant_only: bool = False
    """For backfill: only hits that evidently bear on the query, which may be none."""
    exclude: list[int] = []
    """Messages of this task, by `seq`, that the context shows already."""
    before: int | None = None
    """Only messages of this task with a lower `seq`."""
    expires_at: Moment | None = None
    """Nobody waits for the answer after this."""
    request_id: Label | None = None
    reply_to: ReplyTo | None = None
    traceparent: Label | None = None


class Hit(Reply):
    task_id: str
    index: int
    """The message's position in its task's history."""
    ref: str
    at: datetime
    role: str
    """user, assistant, tool or system."""
    text: str
    score: float


class Page(Reply):
    """Part of what a reference stands for."""

    ref: str
    page: int
    next_page: int | None
    text: str


class RecallReply(Reply):
    request_id: str | None = None
    hits: list[Hit] = []
    page: Page | None = None
    error: Error | None = None
