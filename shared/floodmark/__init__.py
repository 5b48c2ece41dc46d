"""Keeps a long-running LLM agent inside its context window."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from floodmark.errors import ConfigurationError, FloodmarkError, Rejected, TimedOut, Unavailable

if TYPE_CHECKING:
    from floodmark.client import RECALL_TOOL, AsyncClient, AsyncTask, Client, Context, Paused, Task

__all__ = [
    "RECALL_TOOL",
    "AsyncClient",
    "AsyncTask",
    "Client",
    "ConfigurationError",
    "Context",
    "FloodmarkError",
    "Paused",
    "Rejected",
    "Task",
    "TimedOut",
    "Unavailable",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Every service imports this package, and none of them needs the client.
        if name in __all__:
            return getattr(import_module("floodmark.client"), name)
        raise AttributeError(f"module 'floodmark' has no attribute {name!r}")
