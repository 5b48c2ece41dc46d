"""Turns outcomes into Feishu and webhook alerts."""

from floodmark_alerting.sample import send_sample

__all__ = ["send_sample"]
