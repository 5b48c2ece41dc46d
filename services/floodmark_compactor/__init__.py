"""The compactor: turns a finished range of messages into a checked block summary, ahead of need."""
