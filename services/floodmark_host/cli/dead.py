"""`floodmark dead`: events that could not be handled."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.errors import ConfigurationError, Rejected
from floodmark_host.cli.options import AsJson, Config
from floodmark_host.terminal import open_console, plain, print_json, table

if TYPE_CHECKING:
    from floodmark.bus import Bus, DeadLetter

app = typer.Typer(no_args_is_help=True, help="List and retry events that could not be handled.")

_EVERY_LETTER = 1_000_000


@app.command("list")
def list_letters(
    limit: Annotated[int, typer.Option(min=1, max=_EVERY_LETTER)] = 50,
    bodies: Annotated[bool, typer.Option("--bodies", help="Show the events too. They may hold messages.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """The newest first."""

    async def fetch() -> list[DeadLetter]:
        async with _open(config) as bus:
            return await bus.dead_letters(limit)

    letters = [
        {"id": letter.id, "at": letter.at.isoformat(timespec="seconds"), "topic": letter.topic}
        | {"bytes": len(letter.body), "reason": letter.reason}
        | ({"body": letter.body.decode(errors="backslashreplace")} if bodies else {})
        for letter in asyncio.run(fetch())
    ]
    if as_json:
        print_json(letters)
    elif not letters:
        print("There are no dead letters.")
    else:
        rows = table(*letters[0])
        rows.columns[0].no_wrap = True
        for letter in letters:
            rows.add_row(*(plain(str(value)[:400]) for value in letter.values()))
        open_console().print(rows)


@app.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(help="As `dead list` shows them.", show_default=False)] = None,
    every: Annotated[bool, typer.Option("--all", help="Every dead letter, the oldest first.")] = False,
    config: Config = None,
) -> None:
    """Publish the events again. One that fails again becomes a new dead letter."""
    if bool(ids) == every:
        raise typer.BadParameter("give the ids of dead letters, or --all")

    async def publish() -> dict[str, bool]:
        async with _open(config) as bus:
            wanted = ids or [letter.id for letter in reversed(await bus.dead_letters(_EVERY_LETTER))]
            return {letter_id: await bus.retry_dead(letter_id) for letter_id in dict.fromkeys(wanted)}

    found = asyncio.run(publish())
    print(f"Retried {sum(found.values())}.")
    if ids and (unknown := [letter_id for letter_id, retried in found.items() if not retried]):
        raise Rejected("not_found", f"There is no dead letter {', '.join(unknown)}. See `floodmark dead list`.")


@asynccontextmanager
async def _open(config: Path | None) -> AsyncIterator[Bus]:
    from floodmark.bus import open_bus
    from floodmark.settings import load_settings

    settings = load_settings(config=config)
    if settings.bus is None:
        raise ConfigurationError(
            "Dead letters are kept on the broker: set FLOODMARK_BUS. With no broker, `floodmark up` logs them."
        )
    bus = open_bus(settings)
    try:
        yield bus
    finally:
        await bus.stop()
