"""Checks a step, counts its new messages, and places them in the log."""
