"""Reads a saved agent run, in the shapes that people have them."""
