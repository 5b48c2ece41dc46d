"""An agent's command line and environment, and what its gateway must know."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryFile
from typing import NamedTuple

from floodmark.errors import ConfigurationError
from floodmark.jsontext import Json

OPENAI_URL, ANTHROPIC_URL = "https://api.openai.com/v1", "https://api.anthropic.com"
_ASKING_SECONDS = 60


class Answer(NamedTuple):
    failed: bool
    stdout: str
    stderr: str


@dataclass
class Launch:
    command: list[str]
    environment: dict[str, str]
    url: str
    """The gateway's."""
    scratch: Path
    """A private folder that goes when the agent ends."""
    openai_url: str
    anthropic_url: str
    """The providers behind the gateway's own paths."""
    providers: list[str] = field(default_factory=list)
    """Those behind `/0/v1`, `/1/v1` and so on, for an agent that has several."""
    windows: dict[str, int] = field(default_factory=dict)
    """By model, as the agent knows them."""
    warnings: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    """For when it has ended."""

    def base_url_for(self, provider_url: str) -> str:
        if provider_url not in self.providers:
            self.providers.append(provider_url)
        return f"{self.url}/{self.providers.index(provider_url)}/v1"

    def given(self, *flags: str) -> list[tuple[slice, str]]:
        """Each use of an option that takes a value: its place on the command line, and the value."""
        found, words = [], self.command
        for at, word in enumerate(words[: words.index("--")] if "--" in words else words):
            name, equals, value = word.partition("=")
            if word in flags and at + 1 < len(words):
                found.append((slice(at, at + 2), words[at + 1]))
            elif equals and name in flags:
                found.append((slice(at, at + 1), value))
            elif word[:2] in flags:
                found.append((slice(at, at + 1), word[2:]))
        return found

    def ask(self, *arguments: str) -> Answer:
        """Runs another of the agent's commands, for what only the agent can say."""
        command = [self.command[0], *arguments]
        # Files, since some programs exit before a pipe has taken all that they wrote.
        with TemporaryFile() as out, TemporaryFile() as err:
            try:
                done = subprocess.run(
                    command, env=self.environment, stdin=DEVNULL, stdout=out, stderr=err, timeout=_ASKING_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise ConfigurationError(f"`{' '.join(command)}` gave no answer: {error}.") from None
            out.seek(0)
            err.seek(0)
            return Answer(done.returncode != 0, *(file.read().decode(errors="replace") for file in (out, err)))


def read_table(path: Path, parse: Callable[[str], Json]) -> Json:
    """One of the agent's files, or nothing if it has none. To skip a broken one might send a key to the wrong place."""
    try:
        return dict(parse(path.read_text("utf-8-sig").strip() or "{}" * (path.suffix == ".json")))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, TypeError, ValueError) as error:
        raise ConfigurationError(f"Cannot read {path}, which may name the agent's provider: {error}.") from None
