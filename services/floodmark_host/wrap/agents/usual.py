"""Any command that honours the usual base-URL variables."""

from floodmark_host.wrap.agents.launch import Launch

# The official SDKs read the first of each. LiteLLM and LangChain read the others.
_OPENAI = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_ANTHROPIC = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")


def point(launch: Launch) -> None:
    environment = launch.environment
    launch.openai_url = next(filter(None, map(environment.get, _OPENAI)), launch.openai_url)
    own = next(filter(None, map(environment.get, _ANTHROPIC)), "")
    launch.anthropic_url = own or launch.anthropic_url
    environment |= dict.fromkeys(_OPENAI, f"{launch.url}/v1")
    # Vercel's SDK wants the /v1 that Anthropic's adds by itself.
    environment |= dict.fromkeys(_ANTHROPIC, launch.url + "/v1" * own.rstrip("/").endswith("/v1"))
