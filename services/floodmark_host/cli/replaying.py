"""`floodmark replay` and `floodmark demo`."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark_host.cli.options import AsJson, Config, Window
from floodmark_host.terminal import open_console, plain, print_json, table

if TYPE_CHECKING:
    from floodmark.jsontext import Json
    from floodmark_host.replay.readers.run import Run
    from floodmark_host.replay.report import Report

_DEMO_WINDOW = 16_000


def replay(
    file: Annotated[Path, typer.Argument(help="JSON messages, a request body, JSON Lines or a Claude Code log.")],
    window: Window = None,
    model: Annotated[str | None, typer.Option(help="Count for this model, and use its window.")] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show what Floodmark would have done with a saved run. Nothing is kept, and no model is called."""
    from floodmark_host.replay.display import show
    from floodmark_host.replay.readers.run import read_run

    report, _ = _play(read_run(file), config, model, window)
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        show(open_console(), file.name, report)


def demo(window: Window = None) -> None:
    """Replay a sample run."""
    from floodmark.providers import PROVIDERS
    from floodmark_host.replay.display import WIDEST, show
    from floodmark_host.replay.readers import sample

    report, context = _play(sample.sample_run(), None, None, window or _DEMO_WINDOW)
    console = open_console()
    console.width = min(console.width, WIDEST)
    show(console, "Sample", report)
    lines = [line.strip() for message in context for line in PROVIDERS["openai"].readable(message).splitlines()]
    rows = table("From early in the run", "in the last context")
    rows.columns[0].no_wrap = True
    for what, text in (
        ("A rule", sample.RULE),
        ("A rule in Chinese", sample.CHINESE_RULE),
        ("1 row in 600", sample.OUTLIER),
    ):
        line = next((line for line in lines if text in line), None)
        rows.add_row(what, plain(line) if line else plain("(left out; kept in the log)", "dim"))
    console.print()
    console.print(rows)
    console.print("\nTry a run of your own: floodmark replay FILE")


def _play(run: Run, config: Path | None, model: str | None, window: int | None) -> tuple[Report, list[Json]]:
    from rich.progress import MofNCompleteColumn, Progress

    from floodmark.settings import load_settings
    from floodmark_host.replay.player import play

    settings, console = load_settings(config=config), open_console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Replaying", total=len(run.calls))
        return asyncio.run(play(run, settings, model=model, window=window, on_step=lambda: progress.advance(bar)))
