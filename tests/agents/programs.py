"""How each real agent is set up, started and given work. It gets an empty home, a made-up key and no telemetry."""

import json

from tests.support.provider import Call

KEY = "made-up-key"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Claude:
    name = "claude"
    rules = {"bind_thinking": True, "allow_late_system": True}
    variables = {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1"}
    thread_header = "x-claude-code-agent-id"

    def configure(self, home, provider):
        return write(home / ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": provider.url}}))

    def arguments(self, prompt):
        return ["-p", prompt, "--allowedTools", "Read,Agent"]

    def read(self, path):
        return Call("Read", {"file_path": str(path)})

    def delegate(self, prompt):
        return Call("Agent", {"description": "Audit", "prompt": prompt, "subagent_type": "general-purpose"})


class Codex:
    name = "codex"
    rules = {"allow_late_system": True}
    variables = {"CODEX_API_KEY": KEY}
    thread_header = "thread-id"

    def configure(self, home, provider):
        settings = f'openai_base_url = "{provider.openai_url}"\ncheck_for_update_on_startup = false\n'
        return write(home / ".codex/config.toml", f"{settings}[analytics]\nenabled = false\n")

    def arguments(self, prompt):
        return ["exec", "--skip-git-repo-check", "-c", "feedback.enabled=false", prompt]

    def read(self, path):
        return Call("exec_command", {"cmd": f"cat {path.name}", "login": False})

    def delegate(self, prompt):
        return Call("spawn_agent", {"task_name": "audit", "message": prompt}, namespace="collaboration")


class Opencode:
    name = "opencode"
    rules = {}
    variables = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"}
    thread_header = "x-opencode-session-id"

    def configure(self, home, provider):
        own = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": provider.openai_url, "apiKey": KEY},
            "models": {"heron": {"limit": {"context": provider.window, "output": 16_000}}},
        }
        settings = {"$schema": "https://opencode.ai/config.json", "autoupdate": False, "share": "disabled"}
        settings |= {"enabled_providers": ["acme"], "model": "acme/heron", "provider": {"acme": own}}
        return write(home / ".config/opencode/opencode.json", json.dumps(settings))

    def arguments(self, prompt):
        return ["run", prompt]

    def read(self, path):
        return Call("read", {"filePath": str(path)})

    def delegate(self, prompt):
        return Call("task", {"description": "Audit", "prompt": prompt, "subagent_type": "general"})
