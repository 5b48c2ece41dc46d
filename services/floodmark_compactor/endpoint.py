"""One question to the summary model, through its provider's own SDK."""

import asyncio
import importlib
import os
import re
from typing import Any
from urllib.parse import urlsplit

from floodmark.providers import PROVIDERS, Request
from floodmark.providers.sdk import describe_error
from floodmark.settings import Settings
from floodmark.summaries.answers import Answer, answered, failed

_OWN_HOSTS = {"openai": "api.openai.com", "anthropic": "api.anthropic.com"}


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        named = "anthropic" in settings.summary_url if settings.summary_url else "claude" in str(settings.summary_model)
        self._api = settings.summary_api or ("anthropic" if named else "openai")
        self._client: Any = None
        self._opening = asyncio.Lock()
        self._provider = PROVIDERS[self._api]
        # OpenAI's newer models take only the newest name, which many compatible servers ignore.
        self._cap_field = self._provider.output_fields[-1]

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
        provider, settings, field = self._provider, self._settings, self._cap_field
        request = Request(settings.summary_model, [provider.compose("user", text)], system, None, max_tokens, field)
        try:
            api = self._client.chat.completions if self._api == "openai" else self._client.messages
            body = await api.create(**provider.write_request(request), extra_body=settings.summary_parameters)
        except Exception as error:  # A server that is not what it claims to be makes an SDK raise anything.
            failure, newest = describe_error(error) or {"status": None, "body": ""}, provider.output_fields[0]
            if failure["status"] == 400 and field != newest and re.search(f"(?i)use .{newest}", str(error)):
                self._cap_field = newest
                return await self.ask(system, text, max_tokens)
            return failed(failure["status"], failure["body"])
        return answered(provider.read_reply(body))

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
