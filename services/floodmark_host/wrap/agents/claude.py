"""Claude Code. Its settings outrank the environment, and `--settings` outranks all but an administrator's."""

import json
from pathlib import Path

from floodmark.errors import ConfigurationError
from floodmark.jsontext import Json
from floodmark.providers.sdk import object_at
from floodmark_host.wrap.agents.launch import Launch, read_table

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
# With its compaction off, it would stop by itself near the window that it assumes.
_NO_COMPACTION = {"DISABLE_AUTO_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "1000000000"}


def point(launch: Launch) -> None:
    given = launch.given("--settings")
    flagged = _settings_from(given[-1][1]) if given else {}
    outranking = _variables_in_files(launch) | object_at(flagged, "env")
    variables = launch.environment | outranking
    for folder in _MANAGED:
        managed = object_at(read_table(path := Path(folder, "managed-settings.json"), json.loads), "env")
        if _BASE_URL in managed:
            raise ConfigurationError(f"{path} sets {_BASE_URL}, and nothing outranks it. Ask its administrator.")
        variables |= managed
    for name in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS):
        if str(variables.get(name)).lower() in ("1", "true", "yes", "on"):
            raise ConfigurationError(f"With {name}, Claude Code speaks a cloud's own API, which `wrap` cannot govern.")
    launch.anthropic_url = variables.get(_BASE_URL) or launch.anthropic_url
    ours = {_BASE_URL: launch.url} | _NO_COMPACTION
    launch.environment |= ours
    # Only where it is needed, since Claude Code repeats the flag in the command that it prints for resuming.
    if ours.keys() & outranking.keys():
        # The last `--settings` alone counts. It is a file, since the user's may hold a key.
        path = launch.scratch / "settings.json"
        path.write_text(json.dumps(flagged | {"env": object_at(flagged, "env") | ours}))
        for place, _ in reversed(given):
            del launch.command[place]
        launch.command[1:1] = ["--settings", str(path)]
        launch.advice.append("To resume: floodmark wrap -- claude --resume, without the --settings that wrap added.")


def _settings_from(text: str) -> Json:
    try:
        return dict(json.loads(text if text.lstrip().startswith("{") else Path(text).read_text("utf-8-sig")))
    except (OSError, TypeError, ValueError) as error:
        raise ConfigurationError(f"Cannot read Claude Code's --settings as JSON: {error}.") from None


def _variables_in_files(launch: Launch) -> Json:
    moved, here = launch.environment.get("CLAUDE_CONFIG_DIR"), Path.cwd()
    state = read_table(Path(moved or Path.home(), ".claude.json"), json.loads)
    paths = {
        "user": Path(moved or Path.home() / ".claude", "settings.json"),
        "project": here / ".claude/settings.json",
        "local": here / ".claude/settings.local.json",
    }
    chosen = launch.given("--setting-sources")
    variables = dict(object_at(state, "env"))
    for source, path in paths.items():
        if chosen and source not in map(str.strip, chosen[-1][1].split(",")):
            continue
        found = object_at(read_table(path, json.loads), "env")
        if _BASE_URL in found and path != paths["user"] and not _is_trusted(launch, state, here):
            raise ConfigurationError(
                f"{path} names a provider, which would get your login, and Claude Code does not trust this folder "
                "yet. Run `claude` here once, and answer its question."
            )
        variables |= found
    return variables


def _is_trusted(launch: Launch, state: Json, folder: Path) -> bool:
    projects = object_at(state, "projects")
    accepted = (object_at(projects, str(each)).get("hasTrustDialogAccepted") for each in (folder, *folder.parents))
    # It asks no question when it only prints.
    return any(accepted) or not {"-p", "--print"}.isdisjoint(launch.command)
