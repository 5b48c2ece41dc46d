"""Writing a block: the prompt, the check and the storing, for whichever service has a model to ask."""
