"""Settings for the writing of blocks."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    Field,
    ImportString,
    PositiveInt,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

Trimmed = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class SummarySettings(BaseModel):
    summary_model: Trimmed | None = Field(
        default=None, description="The model that writes blocks. Unset, and with no `summariser`: there are none."
    )
    summary_url: Trimmed | None = Field(
        default=None, repr=False, description="Its base URL, as the OpenAI SDK takes it. Unset: the SDK's own default."
    )
    summary_api: Literal["openai", "anthropic"] | None = Field(
        default=None,
        description="The API that it speaks. Unset: `anthropic` for a `claude` model with no `summary_url`, and for "
        "a URL with `anthropic` in it; otherwise `openai`.",
    )
    summary_api_key: SecretStr | None = Field(
        default=None,
        description="Its key. Unset: `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`, which are never sent to another host "
        "named in `summary_url`.",
    )
    summary_window: int | None = Field(
        default=None, ge=1024, description="Its window. Unset: from the catalogue, else 8192. Longer input is split."
    )
    summary_parameters: dict[str, Any] = Field(
        default={}, description='More fields for each request to it, such as `{"reasoning_effort": "minimal"}`.'
    )
    summary_timeout_seconds: float = Field(
        default=180, gt=0, description="How long it may take over one block, after which the ledger stands alone there."
    )
    summary_concurrency: PositiveInt = Field(default=4, description="Requests that one compactor has open to it.")
    summary_price_ratio: float = Field(
        default=0.2, ge=0, description="What a token costs there, relative to the agent's model. 0: always use it."
    )
    summariser: ImportString[Callable[..., Any]] | None = Field(
        default=None, description="A function of your own that writes blocks instead, as `module:attribute`."
    )
    proxy_summaries: bool = Field(
        default=False, description="Behind the proxy, the agent's own provider writes blocks, on the agent's key."
    )
    proxy_summary_model: Trimmed | None = Field(
        default=None, description="The model that it uses for them. Unset: the one that the agent asks for."
    )

    @property
    def writes_summaries(self) -> bool:
        return bool(self.summary_model or self.summariser)

    @field_validator("summary_url")
    @classmethod
    def _check_summary_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("give the whole base URL, such as http://localhost:8000/v1")
        return url.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")

    @model_validator(mode="after")
    def _check_summary_model(self) -> Self:
        if self.summary_url and not self.summary_model:
            raise ValueError("summary_url is set, so name the model there in summary_model")
        if self.proxy_summary_model and not self.proxy_summaries:
            raise ValueError("proxy_summary_model is set, so turn proxy_summaries on")
        return self
