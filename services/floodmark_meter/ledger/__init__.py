"""What stands in a context for the exchanges that were folded."""
