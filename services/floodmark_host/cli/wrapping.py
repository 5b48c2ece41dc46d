"""`floodmark wrap`."""

from typing import Annotated

import typer

from floodmark_host.cli.options import Config, DataDir, Window


def wrap(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND…", show_default=False)],
    window: Window = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run claude, codex, opencode or another agent through a Floodmark of its own."""
    from floodmark.settings import load_settings
    from floodmark_host.wrap.running import run_wrapped

    place = {"--data-dir": data_dir, "--config": config}
    options = [word for name, path in place.items() if path for word in (name, str(path))]
    run_wrapped(command, load_settings(data_dir=data_dir, config=config), window, options)
