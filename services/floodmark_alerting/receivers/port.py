"""What a kind of receiver does: it words an alert, posts it, and reads the answer. Queues and retries are not its."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from floodmark.settings.alerts import AlertRoute
from floodmark_alerting.alert import Alert, Report
from floodmark_alerting.posting import Poster, Result


class Receiver(ABC):
    def __init__(self, route: AlertRoute, poster: Poster, public_url: str | None) -> None:
        self.route, self.poster, self.public_url = route, poster, public_url

    @abstractmethod
    async def send(self, report: Report) -> Result: ...


class Chat(Receiver):
    """People read it, so it gets one message at a time, and in a storm one message for many alerts."""

    @abstractmethod
    async def send_group(self, alerts: Sequence[Alert]) -> tuple[Result, int]:
        """Tells of as many as fit, from the first on, and says how many that is."""
