"""The ladder: the order in which a context gives up information."""
