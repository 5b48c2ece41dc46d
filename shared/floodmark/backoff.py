"""How long to wait before trying again."""

import random


def backoff_seconds(failures: int, first: float = 0.05, longest: float = 1.5) -> float:
    """Doubles with each failure in a row, less up to a quarter so that callers do not all come back at once."""
    return min(first * 2.0 ** min(failures - 1, 32), longest) * random.uniform(0.75, 1)
