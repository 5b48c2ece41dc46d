"""The kinds of receiver. A new one is a file here, a row below, and its name in `settings.alerts.Channel`."""

from floodmark.settings.alerts import Channel
from floodmark_alerting.receivers.feishu import Feishu
from floodmark_alerting.receivers.port import Receiver
from floodmark_alerting.receivers.webhook import Webhook

RECEIVERS: dict[Channel, type[Receiver]] = {"feishu": Feishu, "webhook": Webhook}
