"""One wrapped run, from the command line to the exit status."""

import asyncio
import gc
import os
import shutil
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from floodmark.catalogue import ModelSpec, find_model
from floodmark.errors import ConfigurationError, FloodmarkError
from floodmark.settings import Settings, load_settings
from floodmark.telemetry.logs import configure_logs
from floodmark.telemetry.providers import open_telemetry
from floodmark_host.bootstrap import SERVICES, open_host
from floodmark_host.listening import listen, serving, url_of
from floodmark_host.terminal import escaped
from floodmark_host.variables import ignored_variables
from floodmark_host.wrap.account import account, reports_of
from floodmark_host.wrap.agents import point
from floodmark_host.wrap.agents.launch import ANTHROPIC_URL, OPENAI_URL, Launch
from floodmark_host.wrap.child import end_as, run_child
from floodmark_host.wrap.front import Front

# As a shell has them.
_CANNOT_RUN, _NOT_FOUND = 126, 127
# Its agent has gone, so no request is worth waiting for.
_DRAIN_SECONDS = 1


def run_wrapped(command: list[str], settings: Settings, window: int | None, options: Sequence[str]) -> NoReturn:
    """`options` are those that another command needs to find the same tasks."""
    if not shutil.which(command[0]):
        is_there = os.sep in command[0] and Path(command[0]).exists()
        cause = "is not a program that you may run" if is_there else "was not found. Install it, or give its path"
        _say(f"The command {command[0]!r} {cause}.")
        end_as(_CANNOT_RUN if is_there else _NOT_FOUND)
    with listen(settings, "127.0.0.1", 0, gateway=True) as listener, TemporaryDirectory(prefix="floodmark-") as scratch:
        providers = settings.upstream_url or OPENAI_URL, settings.anthropic_upstream_url or ANTHROPIC_URL
        launch = Launch(list(command), dict(os.environ), url_of(listener), Path(scratch), *providers)
        point(launch)
        settings = _settings_for(launch, settings)
        _say(
            *ignored_variables(os.environ),
            *launch.warnings,
            f"While the agent runs, its tasks are at {launch.url}/tasks",
        )
        with _output_to(log := settings.data_dir / "wrap.log") as streams:
            configure_logs(settings, service="all")
            status, lines = asyncio.run(_serve(launch, settings, listener, window, streams, options, log))
    _say(*lines, *launch.advice)
    end_as(status)


async def _serve(
    launch: Launch,
    settings: Settings,
    listener: socket.socket,
    window: int | None,
    streams: Sequence[int],
    options: Sequence[str],
    log: Path,
) -> tuple[int, list[str]]:
    with open_telemetry(settings, "all") as telemetry:
        async with open_host(settings, SERVICES) as host:
            front = Front(host, telemetry, launch.providers, window)
            async with serving(front, listener, drain_seconds=_DRAIN_SECONDS):
                gc.freeze()
                try:
                    status = await run_child(launch.command, launch.environment, *streams)
                except OSError as error:
                    return _CANNOT_RUN, [f"The command {launch.command[0]!r} could not be run: {error.strerror}."]
            try:
                return status, list(account(await reports_of(host.records, list(front.calls)), options, log))
            except FloodmarkError as error:
                return status, [f"The tasks could not be read: {error}"]


def _settings_for(launch: Launch, settings: Settings) -> Settings:
    models = {}
    for name, window in launch.windows.items():
        known = find_model(name, {})
        is_configured = find_model(name, settings.models) is not known
        if window > 0 and not is_configured and (not known or window < known.window):
            models[name] = known.model_copy(update={"window": window}) if known else ModelSpec(window=window)
    try:
        checked = load_settings(
            config=settings.config, upstream_url=launch.openai_url, anthropic_upstream_url=launch.anthropic_url
        )
    except ConfigurationError:
        raise ConfigurationError(
            "The agent's base URL is not a whole address, such as https://example.com/v1. Check its settings."
        ) from None
    return settings.model_copy(
        update={
            "upstream_url": checked.upstream_url,
            "anthropic_upstream_url": checked.anthropic_upstream_url,
            "models": models | settings.models,
            # The agent has no key of ours to send, and the gateway is on loopback.
            "api_keys": None,
            "public_url": launch.url,
        }
    )


@contextmanager
def _output_to(log: Path) -> Iterator[list[int]]:
    """Gives the real output and error streams. They move at the lowest level, since libraries draw progress bars."""
    try:
        log.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = log.open("ab")
    except OSError as error:
        raise ConfigurationError(f"Cannot write the log {log}: {error.strerror}. Check --data-dir.") from None
    real = {number: os.dup(number) for number in (1, 2)}
    with file:
        for number in real:
            os.dup2(file.fileno(), number)
    try:
        yield list(real.values())
    finally:
        sys.stdout.flush()
        for number, kept in real.items():
            os.dup2(kept, number)
            os.close(kept)


def _say(*lines: str) -> None:
    with suppress(OSError):  # The terminal may have hung up.
        for line in lines:
            print(f"floodmark: {escaped(line)}", file=sys.stderr, flush=True)
