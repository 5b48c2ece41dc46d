"""The custom-bot protocol of Feishu and Lark."""

import asyncio
import base64
import hmac
import time
from collections.abc import Sequence

from pydantic import BaseModel, Field, ValidationError
from pydantic.aliases import AliasChoices

from floodmark import jsontext
from floodmark.jsontext import Json
from floodmark_alerting.alert import Alert, Report
from floodmark_alerting.posting import Answer, Result
from floodmark_alerting.receivers.cards import Cards
from floodmark_alerting.receivers.port import Chat

_BAD_REQUEST, _THROTTLED = 9499, 11232
_REFUSALS = {
    _BAD_REQUEST: "the bot did not accept the card",
    19001: "the bot's address is wrong or revoked",
    19021: "the signing secret is wrong, or this machine's clock is over an hour out",
    19022: "this machine is not on the bot's IP allow-list",
    19024: "the bot wants a keyword: set feishu_keyword, or the route's keyword",
}


class _Reply(BaseModel):
    code: int = Field(validation_alias=AliasChoices("code", "StatusCode"))
    msg: str = ""


def signature(timestamp: str, secret: str) -> str:
    # The joined text is the key, and the message is empty.
    return base64.b64encode(hmac.digest(f"{timestamp}\n{secret}".encode(), b"", "sha256")).decode()


class Feishu(Chat):
    async def send(self, report: Report) -> Result:
        return await self._post(Cards(self.route, self.public_url).single(report))

    async def send_group(self, alerts: Sequence[Alert]) -> tuple[Result, int]:
        card, count = await asyncio.to_thread(Cards(self.route, self.public_url).group, alerts)
        return await self._post(card), count

    async def _post(self, card: Json) -> Result:
        message: Json = {"msg_type": "interactive", "card": card}
        if self.route.secret:
            timestamp = str(int(time.time()))
            message |= {"timestamp": timestamp, "sign": signature(timestamp, self.route.secret.get_secret_value())}
        return await self.poster.post(self.route.url, jsontext.encode(message), {}, interpret)


def interpret(answer: Answer) -> Result:
    """The body decides: Feishu also refuses with HTTP 200."""
    try:
        reply = _Reply.model_validate_json(answer.text)
    except ValidationError:
        return Result("unavailable", f"HTTP {answer.status}, but not a Feishu bot's reply", answer)
    detail = f"HTTP {answer.status}, code {reply.code}"
    if reply.code == 0 and answer.status < 300:
        return Result("sent", detail, answer)
    if reply.code == _THROTTLED or "too many" in reply.msg.lower():
        return Result("unavailable", f"{detail}: throttled", answer)
    if reply.code in _REFUSALS:
        return Result("refused", f"{detail}: {_REFUSALS[reply.code]}", answer)
    return Result("failed", detail, answer)
