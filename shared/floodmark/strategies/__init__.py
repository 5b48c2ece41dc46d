"""What a program may plug in, in place of what Floodmark does itself."""
