"""How each agent is pointed at the gateway. None of its files is written."""

from pathlib import Path

from floodmark_host.wrap.agents import claude, codex, opencode, usual
from floodmark_host.wrap.agents.launch import Launch

_AGENTS = {"claude": claude.point, "codex": codex.point, "opencode": opencode.point}


def point(launch: Launch) -> None:
    """Raises `ConfigurationError` if the agent's calls could not go through the gateway."""
    _AGENTS.get(Path(launch.command[0]).stem, usual.point)(launch)
    for name in ("NO_PROXY", "no_proxy"):
        # A company's proxy cannot reach this machine's loopback.
        direct = launch.environment.get(name) or launch.environment.get(name.swapcase())
        if direct != "*" and "127.0.0.1" not in (direct or ""):
            launch.environment[name] = ",".join(filter(None, (direct, "127.0.0.1")))
