"""Stands before a wrapped agent's gateway: tells it what `wrap` knows, and notes the tasks that it answers for."""

import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import unquote

from starlette.types import Message, Receive, Scope, Send

from floodmark.telemetry.providers import Telemetry
from floodmark_gateway.proxy.wrapped import Wrapped
from floodmark_host.bootstrap import Host
from floodmark_host.probes import Probes

_NUMBERED = re.compile(r"/([0-9]{1,4})(?=/v1/)")


class Front(Probes):
    def __init__(self, host: Host, telemetry: Telemetry, providers: Sequence[str], window: int | None) -> None:
        super().__init__(host, telemetry)
        self._providers, self._window = providers, window
        self.calls: Counter[str] = Counter()
        """By task, in the order in which they began."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            if task_id := dict(message.get("headers", ())).get(b"floodmark-task"):
                self.calls[unquote(task_id.decode())] += 1
            await send(message)

        provider_url = None
        if (found := _NUMBERED.match(scope.get("path", ""))) and int(found[1]) < len(self._providers):
            provider_url = self._providers[int(found[1])]
            scope["path"], scope["raw_path"] = scope["path"][found.end() :], scope["raw_path"][found.end() :]
        Wrapped(provider_url, self._window).mark(scope)
        await super().__call__(scope, receive, noting)
