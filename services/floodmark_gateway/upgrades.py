"""Turns WebSockets away. On 426 Codex goes straight to HTTP; on any other status it first retries."""

from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from floodmark.errors import Rejected
from floodmark_gateway.replies import error_reply


@dataclass(frozen=True)
class HttpOnly:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "websocket" not in Headers(scope=scope).get("upgrade", "").lower():
            return await self.app(scope, receive, send)
        reply = error_reply(Rejected("http_only", "Floodmark does not take WebSockets. Send the request over HTTP."))
        reply.headers.update({"upgrade": "HTTP/1.1", "connection": "close"})
        return await reply(scope, receive, send)
