"""One HTTP request to a receiver. Its address is a secret, so neither errors nor logs may repeat it."""

import asyncio
import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import SecretStr

if TYPE_CHECKING:
    import httpx

_MAX_REPLY_BYTES = 4096
_posting: ContextVar[bool] = ContextVar("posting", default=False)


def _not_about_an_alert(record: logging.LogRecord) -> bool:
    return not _posting.get()


@dataclass(frozen=True)
class Answer:
    status: int = 0
    text: str = ""
    retry_after_seconds: float = 0


@dataclass(frozen=True)
class Result:
    verdict: Literal["sent", "unavailable", "failed", "refused"]
    """`unavailable` is about the receiver, `failed` may be about this alert, and `refused` is final."""
    detail: str
    """Safe to log, unlike the answer's text, which may echo the request."""
    answer: Answer = Answer()


class Poster:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._client: httpx.AsyncClient | None = None

    async def post(
        self, url: SecretStr, body: bytes, headers: dict[str, str], read: Callable[[Answer], Result]
    ) -> Result:
        import httpx

        # httpx logs the address of every request.
        logging.getLogger("httpx").addFilter(_not_about_an_alert)
        self._client = self._client or httpx.AsyncClient(timeout=None)
        headers = {"content-type": "application/json", "accept-encoding": "identity", **headers}
        token = _posting.set(True)
        try:
            async with (
                asyncio.timeout(self._timeout_seconds),
                self._client.stream("POST", url.get_secret_value(), content=body, headers=headers) as response,
            ):
                data = b""
                async for chunk in response.aiter_bytes():
                    if len(data := data + chunk) >= _MAX_REPLY_BYTES:
                        break
        except TimeoutError:
            return Result("unavailable", f"no answer within {self._timeout_seconds:g} s")
        except httpx.ConnectError as error:
            return Result("unavailable", f"cannot connect: {error}")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return Result("unavailable", f"no answer: {type(error).__name__}")
        finally:
            _posting.reset(token)
        wait = response.headers.get("retry-after", "")
        text = data[:_MAX_REPLY_BYTES].decode(errors="replace")
        return read(Answer(response.status_code, text, float(wait) if wait.isdecimal() else 0))

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
