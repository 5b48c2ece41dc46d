"""Codex. `-c` outranks its files."""

import json
import tomllib
from pathlib import Path
from typing import Any

from floodmark.errors import ConfigurationError
from floodmark.jsontext import Json
from floodmark.providers.sdk import object_at
from floodmark_host.wrap.agents.launch import Launch, read_table

_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_MANAGED = Path("/etc/codex")
_NEVER_TOKENS = 10**9


def point(launch: Launch) -> None:
    config = _config(launch)
    name = config.get("model_provider", "openai")
    provider = object_at(object_at(config, "model_providers"), name)
    if (
        {"--oss", "--remote", "--cloud"} & set(launch.command)
        or (name != "openai" and not provider)
        or "aws" in provider
    ):
        raise ConfigurationError(
            "`wrap` cannot redirect Codex's remote sessions, or its built-in providers other than OpenAI. "
            "For a local server, give its base_url under [model_providers.NAME] in Codex's config.toml."
        )
    key = "openai_base_url" if name == "openai" else f"model_providers.{name}.base_url"
    own = config.get(key) if name == "openai" else provider.get("base_url")
    launch.openai_url = own or _default_url(launch)
    launch.windows = _windows(launch, config)
    # It holds both to the largest window that it knows for the model. Floodmark compacts below that.
    limits = dict.fromkeys(["model_auto_compact_token_limit", "model_context_window"], _NEVER_TOKENS)
    ours = {key: f"{launch.url}/v1"} | limits
    # A `-c` after a subcommand can displace those before it, so ours go beside the user's last.
    at = max((place.stop for place, _ in launch.given("-c", "--config")), default=1)
    launch.command[at:at] = [word for key, value in ours.items() for word in ("-c", f"{key}={json.dumps(value)}")]


def _config(launch: Launch) -> Json:
    """A project's own file is left out: Codex does not let it choose a provider."""
    home = Path(launch.environment.get("CODEX_HOME") or Path.home() / ".codex")
    profiles = [name for _, name in launch.given("-p", "--profile")][-1:]
    config: Json = {}
    for path in (_MANAGED / "config.toml", home / "config.toml", *(home / f"{n}.config.toml" for n in profiles)):
        config = _merged(config, read_table(path, tomllib.loads))
    # Where earlier versions keep their profiles.
    config = _merged(config, object_at(object_at(config, "profiles"), next(iter(profiles), config.get("profile", ""))))
    for _, override in launch.given("-c", "--config"):
        key, _, text = override.partition("=")
        value = _value_of(text.strip())
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        config = _merged(config, value)
    return config


def _value_of(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip("\"'")


def _merged(under: Json, over: Json) -> Json:
    both = (name for name in over if isinstance(over[name], dict) and isinstance(under.get(name), dict))
    return under | over | {name: _merged(under[name], over[name]) for name in both}


def _default_url(launch: Launch) -> str:
    """It follows the login. The agent is asked, since a login may be in the system's keyring."""
    environment = launch.environment
    if not environment.get("CODEX_API_KEY") or {"exec", "e", "review"}.isdisjoint(launch.command):
        status = launch.ask("login", "status")
        has_key = "API key" in status.stdout + status.stderr
        names_a_key = status.failed and (environment.get("OPENAI_API_KEY") or environment.get("OPENAI_BASE_URL"))
        if not (has_key or names_a_key):
            return _CHATGPT_URL
    return environment.get("OPENAI_BASE_URL") or launch.openai_url


def _windows(launch: Launch, config: Json) -> dict[str, int]:
    try:
        models = json.loads(launch.ask("debug", "models", "--bundled").stdout)["models"]
        windows = {model["slug"]: int(model["context_window"]) for model in models}
    except (KeyError, TypeError, ValueError):  # An earlier version, which cannot list them.
        windows = {}
    if isinstance(chosen := config.get("model_context_window"), int):
        named = [config.get("model"), *(name for _, name in launch.given("-m", "--model"))]
        return dict.fromkeys([*windows, *filter(None, named)], chosen)
    return windows
