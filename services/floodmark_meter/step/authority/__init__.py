"""Tells tool output that comes in the user's role from the user's own words."""

from floodmark_meter.step.authority.speakers import Speakers

__all__ = ["Speakers"]
