"""`floodmark up` and `floodmark run`."""

import asyncio
from typing import Annotated, Literal

import typer

from floodmark.errors import ConfigurationError
from floodmark_host.cli.options import Config, DataDir

ServiceName = Literal["gateway", "meter", "compactor", "archiver", "alerting"]
_PORTS = {"gateway": 8700, "meter": 8701, "compactor": 8702, "archiver": 8703, "alerting": 8704}

Address = Annotated[
    str | None,
    typer.Option("--host", help="The address to listen on.", show_default="127.0.0.1, or 0.0.0.0 with API keys"),
]


def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The gateway's port.")] = _PORTS["gateway"],
    host: Address = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run every service in one process."""
    from floodmark.settings import load_settings
    from floodmark_host.bootstrap import SERVICES
    from floodmark_host.process import serve

    asyncio.run(serve(load_settings(data_dir=data_dir, config=config), SERVICES, host, port))


def run(
    service: Annotated[ServiceName, typer.Argument(show_default=False)],
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Its HTTP port.", show_default="8700 to 8704, in that order")
    ] = None,
    host: Address = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run one service, joined to the others by FLOODMARK_BUS."""
    from floodmark.settings import load_settings
    from floodmark_host.process import serve

    settings = load_settings(data_dir=data_dir, config=config)
    if settings.bus is None:
        raise ConfigurationError(
            f"With no bus, the {service} could not reach the other services. "
            "Set FLOODMARK_BUS to redis://… or kafka://…, or run them all in one process with `floodmark up`."
        )
    asyncio.run(serve(settings, [service], host, _PORTS[service] if port is None else port))
