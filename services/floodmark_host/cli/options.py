"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from floodmark.amounts import amount_of

Config = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.", show_default=False)]
DataDir = Annotated[Path | None, typer.Option("--data-dir", help="Where tasks are kept.", show_default="~/.floodmark")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def _tokens(text: str) -> int:
    if (tokens := amount_of(text)) and 256 <= tokens <= 1_000_000_000:
        return tokens
    raise typer.BadParameter("give a number of tokens from 256 to a billion, such as 32000 or 32k")


Window = Annotated[
    int | None,
    typer.Option(parser=_tokens, metavar="TOKENS", help="The window, such as 32000 or 32k.", show_default=False),
]
