"""A task in the store: its rows, reading them back, and following its steps."""
