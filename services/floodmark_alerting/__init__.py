"""Turns outcomes into Feishu and webhook alerts."""
