"""The Python client: embedded, or over HTTP, Redis or Kafka."""

from floodmark.client.async_client import AsyncClient
from floodmark.client.async_task import AsyncTask
from floodmark.client.context import Context
from floodmark.client.paused import Paused
from floodmark.client.sync_client import Client
from floodmark.client.sync_task import Task
from floodmark.recall_tool import RECALL_TOOL

__all__ = ["RECALL_TOOL", "AsyncClient", "AsyncTask", "Client", "Context", "Paused", "Task"]
