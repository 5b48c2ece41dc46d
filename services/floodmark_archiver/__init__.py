"""The archiver: snapshots and indexes every step, answers recall, and keeps the store small."""

from floodmark_archiver.rebuilding import reindex

__all__ = ["reindex"]
