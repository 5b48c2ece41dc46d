"""L1, which needs no model."""
