"""The bus between callers and services: in-process, Redis Streams or Kafka."""

from floodmark.bus.port import Bus, DeadLetter, Delivery, Poison
from floodmark.errors import ConfigurationError
from floodmark.settings.bus import BusSettings
from floodmark.wire.topics import OUTCOMES, RECALLS, STEPS, SUMMARIES

__all__ = ["OUTCOMES", "RECALLS", "STEPS", "SUMMARIES", "Bus", "DeadLetter", "Delivery", "Poison", "open_bus"]


def open_bus(settings: BusSettings) -> Bus:
    """The bus that the settings name. Nothing connects until it is used."""
    if settings.bus is None:
        from floodmark.bus.in_process import InProcessBus

        return InProcessBus(settings)
    if not settings.bus.startswith("kafka://"):
        from floodmark.bus.redis import RedisBus

        return RedisBus(settings)
    try:
        import aiokafka  # type: ignore[import-untyped]  # noqa: F401
    except ImportError:
        raise ConfigurationError("A kafka:// bus needs an extra: pip install 'floodmark[kafka]'") from None
    from floodmark.bus.kafka import KafkaBus

    return KafkaBus(settings)
