"""The stages of one step. They hand on frozen values, and ask for what they lack with a `Need`."""
