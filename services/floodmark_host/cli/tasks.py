"""`floodmark tasks`."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from floodmark.errors import ConfigurationError, Rejected
from floodmark_host.cli.options import AsJson, Config, DataDir, Window

if TYPE_CHECKING:
    from floodmark_host.task_access import TaskAccess

Result = TypeVar("Result")

app = typer.Typer(no_args_is_help=True, help="List, inspect, resume and delete tasks.")

Url = Annotated[str | None, typer.Option(envvar="FLOODMARK_URL", help="A gateway to ask, instead of the store.")]
Key = Annotated[str | None, typer.Option(envvar="FLOODMARK_KEY", help="That gateway's API key.")]
Tenant = Annotated[str | None, typer.Option(help="Whose tasks, in the store.", show_default="default")]
TaskType = Annotated[str | None, typer.Option(help="Only tasks of this type.")]


@dataclass(frozen=True)
class _Place:
    url: str | None
    key: str | None
    tenant: str | None
    data_dir: Path | None
    config: Path | None

    def options(self) -> list[str]:
        """Without the key or a password, which are never printed."""
        url = self.url and re.sub(r"//[^/]*@", "//", self.url)
        given = {"--url": url, "--tenant": self.tenant, "--data-dir": self.data_dir, "--config": self.config}
        return [word for name, value in given.items() if value for word in (name, str(value))]

    def ask(self, request: Callable[[TaskAccess], Awaitable[Result]], *, resuming: bool = False) -> Result:
        import asyncio

        from floodmark.settings import load_settings
        from floodmark.wire import DEFAULT_TENANT
        from floodmark_host.task_access import local_access, remote_access

        if self.url and (self.tenant or self.data_dir):
            raise typer.BadParameter("--tenant and --data-dir are for the store; on a gateway the key names the tenant")
        if self.key and not self.url:
            raise typer.BadParameter("a key is for a gateway: give its --url, or name a --tenant of the store")
        if self.url and "://" not in self.url:
            raise typer.BadParameter("write --url as a whole address, such as http://127.0.0.1:8700")
        if self.url:
            opened = remote_access(self.url, self.key)
        else:
            settings = load_settings(data_dir=self.data_dir, config=self.config)
            if self.data_dir and not settings.data_dir.is_dir():
                raise ConfigurationError(f"There is no folder {settings.data_dir}. Check --data-dir.")
            opened = local_access(settings, self.tenant or DEFAULT_TENANT, resuming=resuming)

        async def answer() -> Result:
            async with opened as access:
                return await request(access)

        return asyncio.run(answer())


@app.command("list")
def list_tasks(
    status: Annotated[Literal["active", "partial", "paused", "done"] | None, typer.Option()] = None,
    task_type: TaskType = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
    tenant: Tenant = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Paused tasks first, then the most recent."""
    from floodmark_host.task_display import overview
    from floodmark_host.terminal import open_console, print_json

    tasks = _Place(url, key, tenant, data_dir, config).ask(lambda access: access.find(status, task_type, limit + 1))
    if as_json:
        print_json([task.model_dump(mode="json") for task in tasks[:limit]])
    elif tasks:
        console = open_console()
        console.print(overview(tasks[:limit], console.width))
        if len(tasks) > limit:
            print("There are more: raise --limit.")
    else:
        print("No tasks." if url else "No tasks. For others, give --tenant, --data-dir or --url.")


@app.command()
def show(
    task_id: str,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
    tenant: Tenant = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """A task's budget and, if it is paused, why and how to resume it."""
    from floodmark_host.task_display import show_task
    from floodmark_host.terminal import open_console, print_json

    place = _Place(url, key, tenant, data_dir, config)
    task = place.ask(lambda access: access.info(task_id))
    if as_json:
        print_json(task.model_dump(mode="json"))
    else:
        show_task(open_console(), task, place.options())


@app.command()
def resume(
    task_ids: Annotated[list[str] | None, typer.Argument(show_default=False)] = None,
    every: Annotated[bool, typer.Option("--all", help="Every paused task.")] = False,
    task_type: Annotated[str | None, typer.Option(help="Every paused task of this type.")] = None,
    window: Window = None,
    model: Annotated[str | None, typer.Option(help="Go on with this model.")] = None,
    instruction: Annotated[str | None, typer.Option(help="Words for the agent, kept as a pin.")] = None,
    clamp: Annotated[bool, typer.Option("--clamp", help="Let an instruction that cannot fit be clamped.")] = False,
    url: Url = None,
    key: Key = None,
    tenant: Tenant = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Let paused tasks go on. Exits with 1 if any cannot."""
    if bool(task_ids) == bool(every or task_type):
        raise typer.BadParameter("give either task ids, or --all or --task-type")
    given = {"window": window, "model": model, "instruction": instruction, "clamp": clamp}
    fields = {name: value for name, value in given.items() if value}

    async def resume_all(access: TaskAccess) -> bool:
        async def resume_one(task_id: str) -> str | None:
            status = (await access.info(task_id)).status
            if status == "done" or (status != "paused" and not fields):
                return f"is {status}, not paused"
            pause = await access.resume(task_id, fields)
            return f"still paused. {pause.message}" if pause else None

        wanted = task_ids or [task.task_id for task in await access.find("paused", task_type, None)]
        return await _each(wanted, resume_one, "Resumed")

    raise typer.Exit(not _Place(url, key, tenant, data_dir, config).ask(resume_all, resuming=True))


@app.command()
def delete(
    task_ids: list[str],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    url: Url = None,
    key: Key = None,
    tenant: Tenant = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Delete tasks with their messages, for good. Their ids cannot be used again."""
    if not yes:
        typer.confirm(f"Delete {', '.join(map(repr, task_ids))} for good?", abort=True)
    place = _Place(url, key, tenant, data_dir, config)
    raise typer.Exit(not place.ask(lambda access: _each(task_ids, access.delete, "Deleted")))


async def _each(task_ids: list[str], act: Callable[[str], Awaitable[str | None]], deed: str) -> bool:
    """Whether all went well. `act` gives what went wrong, and one task's failure does not stop the rest."""
    from floodmark_host.terminal import escaped

    wanted, done = dict.fromkeys(task_ids), 0
    for task_id in wanted:
        try:
            failure = await act(task_id)
        except Rejected as error:
            failure = str(error)
        done += failure is None
        print(escaped(f"{task_id}: {failure or deed.lower()}"), flush=True)
    if len(wanted) != 1:
        print(f"{deed} {done:,} of {len(wanted):,}.")
    return done == len(wanted)
