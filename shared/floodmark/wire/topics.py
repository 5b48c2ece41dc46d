"""The names of the topics on the bus."""

STEPS = "floodmark.steps"
OUTCOMES = "floodmark.outcomes"
SUMMARIES = "floodmark.summaries"
RECALLS = "floodmark.recalls"
DEAD = "floodmark.dead"
CONTEXTS_PREFIX = "floodmark.contexts."
