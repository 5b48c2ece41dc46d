"""The provider. Its address comes from settings, never from a request."""

import logging
from functools import cached_property

import httpx
from fastapi import Request

from floodmark.errors import Rejected
from floodmark.settings import Settings
from floodmark_gateway.proxy.wrapped import wrapped_in

RawHeaders = list[tuple[bytes, bytes]]

_OF_ONE_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"content-length"}
_NOT_SENT = _OF_ONE_HOP | {b"host", b"accept-encoding", b"expect", b"cookie", b"forwarded", b"proxy-authorization"}
_NOT_SENT |= {b"content-encoding"}
# The last three would be taken as said of the gateway's own origin.
_NOT_RETURNED = _OF_ONE_HOP | {b"content-encoding", b"date", b"server"}
_NOT_RETURNED |= {b"set-cookie", b"alt-svc", b"strict-transport-security"}


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self._openai = self._anthropic = httpx.URL(settings.upstream_url) if settings.upstream_url else None
        if settings.anthropic_upstream_url:
            url = httpx.URL(settings.anthropic_upstream_url)
            self._anthropic = url.copy_with(path=url.path.rstrip("/").removesuffix("/v1") + "/v1")
        self._timeouts = httpx.Timeout(settings.upstream_timeout_seconds, connect=10).as_dict()

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        # It logs each address, and some providers take the key in the query.
        logging.getLogger("httpx").setLevel(logging.WARNING)
        return httpx.AsyncClient(limits=httpx.Limits(max_connections=None, max_keepalive_connections=64))

    def address(self, request: Request) -> httpx.URL:
        path: str = request.scope["path"]
        base = self._anthropic if path.startswith("/v1/messages") else self._openai
        if "anthropic-version" in request.headers and not path.startswith(("/v1/chat", "/v1/responses", "/openai/")):
            base = self._anthropic
        if (wrapped := wrapped_in(request.scope)) and wrapped.provider_url:
            base = httpx.URL(wrapped.provider_url)
        if base is None:
            raise Rejected("no_upstream", "The proxy has no provider. Set FLOODMARK_UPSTREAM_URL on the gateway.")
        if ".." in path.replace("\\", "/").split("/"):
            raise Rejected("not_found", "A path with '..' in it is not passed on.")
        base_path, _, base_query = base.raw_path.partition(b"?")
        query = b"&".join(filter(None, (base_query, request.scope["query_string"])))
        target = base_path.rstrip(b"/") + request.scope["raw_path"].partition(b"/v1")[2]
        if path.startswith("/openai/"):  # Azure's addresses go on whole, however much of them the base URL has.
            target = base_path.rstrip(b"/").removesuffix(b"/v1").removesuffix(b"/openai") + request.scope["raw_path"]
        try:
            return base.copy_with(raw_path=target + b"?" + query if query else target)
        except (httpx.InvalidURL, UnicodeError):
            raise Rejected("not_found", "The address has characters that must be percent-encoded.") from None

    async def open(self, request: Request, address: httpx.URL, body: bytes) -> httpx.Response:
        """The caller closes it. The request is built apart from the client, so no caller gets another's cookies."""
        headers = [
            (name, value)
            for name, value in request.scope["headers"]
            if name not in _NOT_SENT and not name.startswith((b"floodmark-", b"x-forwarded-"))
        ]
        outgoing = httpx.Request(
            request.method, address, headers=headers, content=body, extensions={"timeout": self._timeouts}
        )
        return await self._client.send(outgoing, stream=True)

    async def close(self) -> None:
        if client := vars(self).pop("_client", None):
            await client.aclose()


def returned_headers(reply: httpx.Response) -> RawHeaders:
    lowered = ((name.lower(), value) for name, value in reply.headers.raw)
    return [(name, value) for name, value in lowered if name not in _NOT_RETURNED]


def cause_of(error: httpx.HTTPError) -> tuple[int, str]:
    """A status for the caller, and words that hold no address or key."""
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return 502, "the connection was refused or could not be made"
    if isinstance(error, httpx.LocalProtocolError):
        return 400, "the request has an invalid header"
    return (504, "the request timed out") if isinstance(error, httpx.TimeoutException) else (502, "connection reset")
