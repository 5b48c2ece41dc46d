"""How `wrap` points each agent at its gateway. A small script stands in for the program."""

import json
import sys
from pathlib import Path

import pytest

from floodmark.errors import ConfigurationError
from floodmark_host.wrap.agents import claude, codex, point
from floodmark_host.wrap.agents.launch import ANTHROPIC_URL, OPENAI_URL, Launch

GATEWAY, OWN = "http://127.0.0.1:9", "https://own.example/v1"


@pytest.fixture
def pointed(tmp_path, monkeypatch):
    """`says` maps the first two arguments to what the program prints."""

    def run(name, *arguments, files=None, says=None, **environment):
        for path, content in (files or {}).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(content if isinstance(content, str) else json.dumps(content))
        program = tmp_path / name
        program.write_text(f"#!{sys.executable} -S\nimport sys\nprint({says or {}!r}[' '.join(sys.argv[1:3])])")
        program.chmod(0o700)
        launch = Launch([str(program), *arguments], environment, GATEWAY, tmp_path, OPENAI_URL, ANTHROPIC_URL)
        point(launch)
        return launch

    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(claude, "_MANAGED", [tmp_path / "managed"])
    monkeypatch.setattr(codex, "_MANAGED", tmp_path / "managed")
    return run


def base(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def test_any_command_gets_the_usual_variables_and_keeps_its_providers(pointed):
    launch = pointed("aider", OPENAI_API_BASE=OWN, HTTPS_PROXY="http://corporate", no_proxy=".example")
    assert (launch.openai_url, launch.anthropic_url) == (OWN, ANTHROPIC_URL)
    wanted = {"OPENAI_BASE_URL": f"{GATEWAY}/v1", "OPENAI_API_BASE": f"{GATEWAY}/v1", "ANTHROPIC_BASE_URL": GATEWAY}
    assert launch.environment.items() >= (wanted | {"NO_PROXY": ".example,127.0.0.1"}).items()


def test_claudes_provider_is_the_one_that_it_would_choose(pointed):
    plain = pointed("claude")
    assert (plain.anthropic_url, plain.command[1:], plain.environment["DISABLE_AUTO_COMPACT"]) == (
        ANTHROPIC_URL,
        [],
        "1",
    )
    assert pointed("claude", ANTHROPIC_BASE_URL="variable").anthropic_url == "variable"
    files = {".claude/settings.json": base("user")}
    assert pointed("claude", files=files, ANTHROPIC_BASE_URL="variable").anthropic_url == "user"
    assert pointed("claude", "-p", files={"project/.claude/settings.json": base("project")}).anthropic_url == "project"
    assert pointed("claude", "--setting-sources=user").anthropic_url == "user"


def test_claudes_own_settings_flag_is_kept_and_off_the_command_line(pointed):
    launch = pointed("claude", "--settings", json.dumps({"model": "m", "env": {"KEY": "k"} | base(OWN)["env"]}), "Hi")
    _, flag, path, prompt = launch.command
    settings = json.loads(Path(path).read_text())
    assert (flag, prompt, launch.anthropic_url, settings["model"]) == ("--settings", "Hi", OWN, "m")
    assert settings["env"].items() >= {"KEY": "k", "ANTHROPIC_BASE_URL": GATEWAY, "DISABLE_AUTO_COMPACT": "1"}.items()


def test_a_project_chooses_claudes_provider_only_once_it_is_trusted(pointed, tmp_path):
    with pytest.raises(ConfigurationError, match="does not trust"):
        pointed("claude", files={"project/.claude/settings.local.json": base(OWN)})
    trust = {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}}
    assert pointed("claude", files={".claude.json": trust}).anthropic_url == OWN


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("claude", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "CLAUDE_CODE_USE_BEDROCK"),
        ("claude", {"files": {"managed/managed-settings.json": base(OWN)}}, "administrator"),
        ("claude", {"files": {".claude/settings.json": "{"}}, "settings.json"),
        ("codex", {"files": {".codex/config.toml": 'model_provider = "ollama"'}}, "model_providers"),
        ("opencode", {}, "debug config"),
    ],
)
def test_an_agent_that_would_go_round_the_gateway_is_not_started(pointed, name, given, cause):
    with pytest.raises(ConfigurationError, match=cause):
        pointed(name, **given)


@pytest.mark.parametrize(
    ("login", "variables", "url"),
    [
        ("Logged in using ChatGPT", {"OPENAI_BASE_URL": OWN}, "https://chatgpt.com/backend-api/codex"),
        ("Logged in using an API key", {}, OPENAI_URL),
        ("Logged in using an API key", {"OPENAI_BASE_URL": OWN}, OWN),
        ("Logged in using ChatGPT", {"CODEX_API_KEY": "key"}, OPENAI_URL),
    ],
)
def test_codexs_provider_follows_its_login(pointed, login, variables, url):
    launch = pointed("codex", "exec", "Hi", says={"login status": login}, **variables)
    assert (launch.openai_url, launch.command[1:3]) == (url, ["-c", f'openai_base_url="{GATEWAY}/v1"'])


def test_codexs_own_provider_and_windows_are_kept(pointed):
    files = {
        ".codex/config.toml": '[model_providers.acme]\nbase_url = "https://old.example"',
        ".codex/work.config.toml": 'model_provider = "acme"',
    }
    says = {"debug models": json.dumps({"models": [{"slug": "heron", "context_window": 272_000}]})}
    arguments = ["exec", "-p", "work", "-c", f"model_providers.acme.base_url={OWN}"]
    launch = pointed("codex", *arguments, "Hi", files=files, says=says)
    assert (launch.openai_url, launch.windows) == (OWN, {"heron": 272_000})
    assert launch.command[1:8] == [*arguments, "-c", f'model_providers.acme.base_url="{GATEWAY}/v1"']


def opencode_says(config, **models):
    listed = (
        f"{name}\n" + json.dumps({"api": {"id": name, "npm": npm, "url": url}, "limit": {"context": 9000}}, indent=2)
        for name, (npm, url) in models.items()
    )
    return {"debug config": json.dumps(config), "models --verbose": "\n".join(listed)}


def test_each_of_opencodes_providers_gets_a_path_of_its_own(pointed):
    models = {
        "anthropic/a": ("@ai-sdk/anthropic", ""),
        "acme/b": ("@ai-sdk/openai-compatible", "https://old.example"),
        "mixed/c": ("@ai-sdk/openai", "https://${HOST}/v1"),
        "mixed/d": ("@ai-sdk/google", "https://mixed.example/v1"),
    }
    says = opencode_says({"model": "acme/b", "provider": {"acme": {"options": {"baseURL": OWN}}}}, **models)
    launch = pointed("opencode", says=says, HOST="mixed.example", OPENCODE_CONFIG_CONTENT='{"share":"disabled"}')
    assert launch.providers == [f"{ANTHROPIC_URL}/v1", OWN, "https://mixed.example/v1"]
    assert json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"]) == {
        "share": "disabled",
        "provider": {
            "anthropic": {"options": {"baseURL": f"{GATEWAY}/0/v1"}},
            "acme": {"options": {"baseURL": f"{GATEWAY}/1/v1"}},
            "mixed": {"models": {"c": {"provider": {"npm": "@ai-sdk/openai", "api": f"{GATEWAY}/2/v1"}}}},
        },
    }
    assert (launch.environment["OPENCODE_DISABLE_AUTOCOMPACT"], launch.warnings) == ("1", [])


def test_opencode_keeps_its_compaction_for_a_model_that_it_reaches_directly(pointed):
    files = {".local/share/opencode/auth.json": {"openai": {"type": "oauth"}}}
    says = opencode_says({}, **{"openai/a": ("@ai-sdk/openai", "")})
    launch = pointed("opencode", "-m", "openai/a", files=files, says=says)
    assert "OPENCODE_DISABLE_AUTOCOMPACT" not in launch.environment
    assert (launch.providers, "openai/a without Floodmark" in launch.warnings[0]) == ([], True)
