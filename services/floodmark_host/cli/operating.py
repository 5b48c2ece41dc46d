"""`floodmark doctor`, `floodmark reindex` and `floodmark alerts test`."""

import asyncio
from collections.abc import Iterable

import typer

from floodmark.errors import ConfigurationError
from floodmark_host.cli.options import AsJson, Config, DataDir
from floodmark_host.terminal import open_console, plain, print_json, table

alerts = typer.Typer(no_args_is_help=True, help="Try the receivers of alerts.")

_STYLES = {"ok": "green", "warn": "yellow", "fail": "red"}


def doctor(as_json: AsJson = False, data_dir: DataDir = None, config: Config = None) -> None:
    """Check the settings and each dependency that they name, and say what to fix."""
    from floodmark_host.doctor import examine

    findings = asyncio.run(examine(data_dir=data_dir, config=config))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        _print_verdicts(findings)
    raise typer.Exit(any(finding.verdict == "fail" for finding in findings))


def reindex(data_dir: DataDir = None, config: Config = None) -> None:
    """Build the search index again from the stored messages."""
    from floodmark.settings import load_settings
    from floodmark_archiver import rebuilding
    from floodmark_host.bootstrap import open_host

    async def rebuild() -> int:
        async with open_host(load_settings(data_dir=data_dir, config=config), ()) as host:
            return await rebuilding.reindex(host.settings, host.records)

    print(f"Reindexed tasks: {asyncio.run(rebuild()):,}.")


@alerts.command("test")
def send_sample(config: Config = None) -> None:
    """Send a sample alert to every receiver, and show what each said."""
    from floodmark.settings import load_settings
    from floodmark_alerting import sample

    results = asyncio.run(sample.send_sample(load_settings(config=config)))
    if not results:
        raise ConfigurationError("No receiver is set. Set FLOODMARK_FEISHU_URL or FLOODMARK_WEBHOOK_URL.")
    _print_verdicts(("ok" if result.ok else "fail", result.channel, result.detail) for result in results)
    raise typer.Exit(not all(result.ok for result in results))


def _print_verdicts(verdicts: Iterable[tuple[str, str, str]]) -> None:
    rows = table("", "", "")
    for verdict, subject, detail in verdicts:
        rows.add_row(plain(verdict, _STYLES[verdict]), plain(subject), plain(detail))
    open_console().print(rows)
