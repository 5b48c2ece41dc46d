"""What every route starts from."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request

from floodmark.jsontext import Json
from floodmark.runtime import Runtime
from floodmark.tasks.reading import Tasks
from floodmark_gateway.access import Access
from floodmark_gateway.admission import Admission, Pass
from floodmark_gateway.waiting import WaitingRoom


class Gate:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.settings, self.records = runtime, runtime.settings, runtime.records
        self.access = Access(runtime.settings)
        self.admission = Admission(runtime.settings)
        self.waiting = WaitingRoom(runtime.records, runtime.settings)

    def admit(self, request: Request, *, bearer: bool = True) -> Pass:
        return self.admission.admit(self.access.tenant(request.headers, bearer=bearer))

    async def step(self, ticket: Pass, fields: Json, size_bytes: int) -> Json:
        return await ticket.step(self.runtime, fields, size_bytes)


class Caller:
    """One admitted request of one tenant."""

    def __init__(self, runtime: Runtime, request: Request, ticket: Pass) -> None:
        self.runtime, self.request, self.ticket = runtime, request, ticket
        self.tasks = Tasks(runtime, ticket.tenant)


def gate_of(request: Request) -> Gate:
    gate: Gate = request.app.state.gate
    return gate


async def _caller(request: Request) -> AsyncIterator[Caller]:
    gate = gate_of(request)
    with gate.admit(request) as ticket:
        yield Caller(gate.runtime, request, ticket)


Admitted = Annotated[Caller, Depends(_caller)]
