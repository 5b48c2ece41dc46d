"""Notices from reported usage that a server cuts long prompts, and says nothing."""

from floodmark.history.state import Reports

# One report may fall because the provider left out old thinking. The next then grows again.
_STALLS = 3
_LEAST_GROWTH_TOKENS = 64
_LEAST_WINDOW_TOKENS = 1000


def followed(last: Reports | None, counted: int, reported: int, *, is_fresh: bool) -> Reports:
    """Unless `is_fresh`, a figure that repeats the last may be an old report, sent again."""
    if last is None:
        return Reports(counted=counted, reported=reported, largest=reported)
    growth = counted - last.counted
    if 0 <= growth < _LEAST_GROWTH_TOKENS or (reported == last.reported and not (is_fresh or last.stalls)):
        return last
    # Some servers report only what their cache lacked.
    is_only_growth = abs(reported - growth) < reported / 4
    has_stalled = growth > 0 and _LEAST_WINDOW_TOKENS <= reported <= last.reported and not is_only_growth
    stalls = last.stalls + 1 if has_stalled else 0
    return Reports(counted=counted, reported=reported, largest=max(last.largest, reported), stalls=stalls)


def real_window(reports: Reports) -> int | None:
    """The most that the server has been seen to read, once it is plain that it cuts."""
    return reports.largest if reports.stalls >= _STALLS else None
