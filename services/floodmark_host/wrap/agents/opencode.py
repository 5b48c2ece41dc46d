"""opencode. `OPENCODE_CONFIG_CONTENT` outranks its files, and each of its providers gets a path of its own."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from floodmark.errors import ConfigurationError
from floodmark.jsontext import Json
from floodmark.providers.sdk import object_at
from floodmark_host.wrap.agents.launch import Launch, read_table

_INLINE = "OPENCODE_CONFIG_CONTENT"
# The packages that speak a format which the proxy governs, and where each goes if nothing names an address.
_PACKAGES = {
    "@ai-sdk/anthropic": "",
    "@ai-sdk/openai": "",
    "@ai-sdk/openai-compatible": "",
    "@openrouter/ai-sdk-provider": "https://openrouter.ai/api/v1",
}


def point(launch: Launch) -> None:
    config, models = _resolved(launch)
    by_provider: dict[str, dict[str, str]] = defaultdict(dict)
    for name, model in models.items():
        provider, _, model_id = name.partition("/")
        by_provider[provider][model_id] = url = _url_of(launch, provider, model, config)
        if url and (window := object_at(model, "limit").get("context")):
            launch.windows[model["api"]["id"]] = int(window)
    inline = _inline(launch)
    for provider, urls in by_provider.items():
        entry = inline.setdefault("provider", {}).setdefault(provider, {}) if any(urls.values()) else {}
        if len(distinct := set(urls.values())) == 1 or _own_url(config, provider):
            if all(distinct):
                entry.setdefault("options", {})["baseURL"] = launch.base_url_for(distinct.pop())
            else:
                by_provider[provider] = dict.fromkeys(urls, "")
            continue
        for model_id, url in urls.items():
            if url:
                route = {"npm": models[f"{provider}/{model_id}"]["api"]["npm"], "api": launch.base_url_for(url)}
                entry.setdefault("models", {}).setdefault(model_id, {})["provider"] = route
    launch.environment[_INLINE] = json.dumps(inline, separators=(",", ":"))
    direct = {f"{provider}/{name}" for provider, urls in by_provider.items() for name, url in urls.items() if not url}
    chosen = [config.get("model"), *(name for _, name in launch.given("-m", "--model"))][-1]
    if chosen in direct or (direct and not chosen):
        names = chosen or "some models of " + ", ".join(sorted({name.partition("/")[0] for name in direct}))
        launch.warnings.append(f"opencode reaches {names} without Floodmark, so its own compaction stays on.")
    else:
        launch.environment |= {"OPENCODE_DISABLE_AUTOCOMPACT": "1", "OPENCODE_DISABLE_PRUNE": "1"}


def _resolved(launch: Launch) -> tuple[Json, dict[str, Json]]:
    """Its settings and its models by name, as it works them out from all its files, logins and variables."""
    # One after the other: on a first start, both would set up its database.
    config, models = launch.ask("debug", "config"), launch.ask("models", "--verbose")
    listed = re.findall(r"^(\S+/.+)\n(\{\n(?: .*\n)*\})", models.stdout, re.MULTILINE)
    if not (config.failed or models.failed):
        with suppress(ValueError):
            return json.loads(config.stdout), {name: json.loads(model) for name, model in listed}
    raise ConfigurationError(
        "opencode did not say which providers it has. See what `opencode debug config` and `opencode models` print."
    )


def _inline(launch: Launch) -> Json:
    try:
        return dict(json.loads(launch.environment.get(_INLINE) or "{}"))
    except (TypeError, ValueError):
        raise ConfigurationError(f"`wrap` adds to {_INLINE}, so write it as plain JSON, with no comments.") from None


def _own_url(config: Json, provider: str) -> str:
    return str(object_at(object_at(object_at(config, "provider"), provider), "options").get("baseURL") or "")


def _url_of(launch: Launch, provider: str, model: Json, config: Json) -> str:
    """Empty if the model's calls cannot go through the gateway."""
    api, environment = object_at(model, "api"), launch.environment
    if (package := api.get("npm")) not in _PACKAGES or _has_own_transport(launch, provider):
        return ""
    defaults = _PACKAGES | {
        "@ai-sdk/anthropic": environment.get("ANTHROPIC_BASE_URL") or launch.anthropic_url.removesuffix("/v1") + "/v1",
        "@ai-sdk/openai": environment.get("OPENAI_BASE_URL") or launch.openai_url,
    }
    url = _own_url(config, provider) or api.get("url") or defaults[package]
    url = re.sub(r"\$\{(\w+)\}", lambda name: environment.get(name[1], name[0]), url)
    return url if re.fullmatch(r"https?://[^\s$]+", url) else ""


def _has_own_transport(launch: Launch, provider: str) -> bool:
    """With a ChatGPT login it ignores the base URL."""
    data = Path(launch.environment.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return provider == "openai" and (
        object_at(read_table(data / "opencode/auth.json", json.loads), provider).get("type") == "oauth"
    )
