"""The keyword and vector indexes, and the ranking of what they find."""
