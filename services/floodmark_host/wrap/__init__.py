"""Runs an agent through a Floodmark that lives as long as it does."""
