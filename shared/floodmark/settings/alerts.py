"""Settings of alerting."""

import base64
import re
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, SecretStr, model_validator

Channel = Literal["feishu", "webhook"]
Severity = Literal["critical", "escalation", "warning"]
Language = Literal["en", "zh"]


def _trimmed(secret: SecretStr) -> SecretStr:
    # A value read from a file or pasted from a page often ends in a newline.
    return SecretStr(secret.get_secret_value().strip())


def _check_url(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url.get_secret_value()):
        raise ValueError("give the whole address, from https:// on, with no spaces")
    return url


def _check_webhook_secret(secret: SecretStr) -> SecretStr:
    for each in secret.get_secret_value().split():
        encoded = each.removeprefix("whsec_").rstrip("=")
        try:
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            key = b""
        if not key:
            raise ValueError("a webhook secret is 'whsec_' and base64. Make one: echo whsec_$(openssl rand -base64 32)")
    return secret


def _check_mentions(mentions: str) -> str:
    if not re.fullmatch(r"[\w\s,-]{0,1000}", mentions, re.ASCII):
        raise ValueError("give Feishu open ids (ou_…) or 'all', separated by commas")
    return mentions


Secret = Annotated[SecretStr, AfterValidator(_trimmed)]
Url = Annotated[Secret, AfterValidator(_check_url)]
Mentions = Annotated[str, AfterValidator(_check_mentions)]
Keyword = Annotated[str, Field(max_length=100)]
Count = Annotated[NonNegativeInt, Field(le=1000)]


class AlertRules(BaseModel):
    """A task type can override each."""

    alert_on_pause: bool = Field(default=True, description="Critical: a task pauses. A notice follows its resuming.")
    alert_on_degradation: bool = Field(
        default=True, description="Critical: an emergency measure is taken after a provider error."
    )
    alert_high_water_steps: Count = Field(
        default=3, description="Warning: this many contexts in a row are over the warning mark. 0 turns it off."
    )
    alert_near_limit_share: float = Field(
        default=0.98, ge=0, le=1, description="Warning: a context takes this share of the room. 0 turns it off."
    )
    alert_compactions_per_minute: Count = Field(
        default=5, description="Warning: a task compacts more often than this in a minute. 0 turns it off."
    )
    alert_compactions_per_hour: Count = Field(
        default=10, description="Warning: a task compacts more often than this in an hour. 0 turns it off."
    )
    alert_rung_repeats: Count = Field(
        default=8, description="Escalation: one rung fires this often within `alert_rung_seconds`. 0 turns it off."
    )
    alert_rung_seconds: float = Field(default=300, gt=0, description="The time over which those firings are counted.")
    alert_recall_drop: float = Field(
        default=0.6,
        ge=0,
        le=1,
        description="Escalation: a task's recall hit rate falls by this much, as from 0.9 to 0.3. 0 turns it off.",
    )
    alert_recall_samples: int = Field(
        default=10, ge=1, le=250, description="The latest recalls whose hit rate is compared with those before."
    )
    alert_quiet_seconds: float = Field(
        default=3600, ge=0, description="How long before a task raises the same warning or escalation again."
    )
    alert_task_text: bool = Field(default=True, description="Whether a pause's alert quotes what is done and open.")


class AlertRoute(BaseModel, extra="forbid", hide_input_in_errors=True):
    """One receiver, and the alerts that it gets. An empty filter lets all through."""

    channel: Channel
    url: Url
    secret: Secret | None = None
    severities: list[Severity] = []
    tenants: list[str] = []
    task_types: list[str] = []
    language: Language | None = None
    keyword: Keyword = ""
    mentions: Mentions = ""

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if self.channel == "webhook" and self.secret:
            _check_webhook_secret(self.secret)
        return self


class AlertSettings(BaseModel):
    """Where alerts go."""

    feishu_url: Url | None = Field(default=None, description="A Feishu or Lark custom bot that gets every alert.")
    feishu_secret: Secret | None = Field(default=None, description="That bot's signing secret.")
    feishu_keyword: Keyword = Field(default="", description="A word to put in every card, for a bot's keyword filter.")
    feishu_mentions: Mentions = Field(
        default="", description="Whom escalations and critical alerts mention: open ids or `all`, with commas between."
    )
    webhook_url: Url | None = Field(default=None, description="A webhook that gets every alert.")
    webhook_secret: Annotated[Secret, AfterValidator(_check_webhook_secret)] | None = Field(
        default=None, description="Its Standard Webhooks secret, `whsec_…`. To rotate, give two with a space between."
    )
    alert_routes: dict[str, AlertRoute] = Field(
        default={}, description="More receivers by name, each for some severities, tenants or task types."
    )
    alert_language: Language = Field(default="en", description="The language of cards: `en` or `zh`.")
    alert_group_seconds: float = Field(
        default=15, ge=0, description="In a storm, how long alerts gather between grouped cards."
    )
    alert_retry_seconds: float = Field(
        default=86_400, ge=0, description="How long a failing alert is retried before it becomes a dead letter."
    )
    alert_timeout_seconds: float = Field(default=10, gt=0, le=60, description="How long a receiver has to answer.")

    @model_validator(mode="after")
    def _check_route_names(self) -> Self:
        for name in get_args(Channel):
            if getattr(self, f"{name}_url", None) and name in self.alert_routes:
                raise ValueError(f"the route name {name!r} is taken by {name}_url. Rename that one of alert_routes")
        return self
