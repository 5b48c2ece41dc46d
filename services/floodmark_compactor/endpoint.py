"""One question to the summary model, through its provider's own SDK."""

import asyncio
import importlib
import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from floodmark.providers import parts_of
from floodmark.settings import Settings

_OWN_HOSTS = {"openai": "api.openai.com", "anthropic": "api.anthropic.com"}
_TOO_LONG = re.compile(r"(?i)context|too (?:long|large|many)|exceed|longer than|input length|超过|超出|超长|过长")
_STATUSES = {401: "unauthorised", 403: "unauthorised", 404: "not_found", 413: "overflow", 429: "rate_limit"}
_ENDINGS = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "model_length": "cut_off",
    "content_filter": "refused",
    "sensitive": "refused",
    "refusal": "refused",
    # Some servers report a failure halfway in a successful reply, with the text so far.
    "error": "unavailable",
    "aborted": "unavailable",
    "network_error": "unavailable",
    "insufficient_system_resource": "unavailable",
}


@dataclass(frozen=True)
class Answer:
    text: str = ""
    failure: str | None = None
    """A kind. An error's own text may quote the request, so it goes nowhere."""
    input_tokens: int = 0
    output_tokens: int = 0


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        named = "anthropic" in settings.summary_url if settings.summary_url else "claude" in str(settings.summary_model)
        self._api = settings.summary_api or ("anthropic" if named else "openai")
        self._client: Any = None
        self._opening = asyncio.Lock()
        # OpenAI's newer models take only the other name, which many compatible servers ignore.
        self._cap_field = "max_tokens"

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def open(self) -> bool:
        """False if the SDK finds no key."""
        async with self._opening:
            # An SDK takes a second to import.
            self._client = self._client or await asyncio.to_thread(self._connect)
        return self._client is not None

    async def ask(self, system: str, text: str, max_tokens: int) -> Answer:
        field = self._cap_field
        try:
            return await (self._chat if self._api == "openai" else self._messages)(system, text, max_tokens)
        except Exception as error:  # A server that is not what it claims to be makes an SDK raise anything.
            status, complaint = getattr(error, "status_code", None), str(error)
            if status == 400 and field == "max_tokens" and re.search("(?i)use .max_completion_tokens", complaint):
                self._cap_field = "max_completion_tokens"
                return await self.ask(system, text, max_tokens)
            if status in (400, 422):
                return Answer(failure="overflow" if _TOO_LONG.search(complaint) else "bad_request")
            return Answer(failure=_STATUSES.get(status or 0, "unavailable"))

    def _connect(self) -> Any:
        sdk, settings = importlib.import_module(self._api), self._settings
        url = settings.summary_url
        key = settings.summary_api_key.get_secret_value().strip() if settings.summary_api_key else None
        headers: dict[str, Any] = {}
        if url and urlsplit(url).hostname != _OWN_HOSTS[self._api]:
            # What the environment holds for the SDK is meant for its own provider.
            key = key or "none"
            ambient = os.environ.get(f"{self._api.upper()}_CUSTOM_HEADERS", "").splitlines()
            names = ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in ambient)]
            headers = {name: sdk.omit for name in names if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {key}"
            if self._api == "anthropic":
                headers["X-Api-Key"] = key
        options = {"api_key": key, "default_headers": headers, "max_retries": 1, "timeout": None}
        if self._api == "anthropic":
            return sdk.AsyncAnthropic(base_url=url and url.removesuffix("/v1"), **options)
        try:
            return sdk.AsyncOpenAI(base_url=url, **options)
        except sdk.OpenAIError:
            return None

    async def _chat(self, system: str, text: str, max_tokens: int) -> Answer:
        reply = await self._client.chat.completions.create(
            model=self._settings.summary_model,
            messages=[{"role": "system", "content": system}, {"role": "user", "content": text}],
            extra_body={self._cap_field: max_tokens, **self._settings.summary_parameters},
        )
        choice = reply.choices[0]
        failure = "refused" if choice.message.refusal else _ENDINGS.get(choice.finish_reason)
        # Mistral's reasoning models answer in blocks, their thinking among them.
        parts = parts_of({"role": "assistant", "content": choice.message.content})
        written = "".join(part.text for part in parts if part.kind == "text")
        return Answer(written, failure, _spent(reply, "prompt_tokens"), _spent(reply, "completion_tokens"))

    async def _messages(self, system: str, text: str, max_tokens: int) -> Answer:
        reply = await self._client.messages.create(
            model=self._settings.summary_model,
            system=system,
            messages=[{"role": "user", "content": text}],
            max_tokens=max_tokens,
            extra_body=self._settings.summary_parameters,
        )
        written = "".join(block.text for block in reply.content if block.type == "text")
        read = _spent(reply, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        return Answer(written, _ENDINGS.get(reply.stop_reason), read, _spent(reply, "output_tokens"))


def _spent(reply: Any, *fields: str) -> int:
    return sum(int(getattr(reply.usage, field, 0) or 0) for field in fields)
