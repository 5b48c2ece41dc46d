"""Cuts a bulky tool result or call down to size."""

from floodmark_meter.clamp.arguments import shorten_arguments
from floodmark_meter.clamp.plugged import shorten_with
from floodmark_meter.clamp.results import shorten_result

__all__ = ["shorten_arguments", "shorten_result", "shorten_with"]
