"""The context being made: its counted messages, its budget, and what must stay in it."""
