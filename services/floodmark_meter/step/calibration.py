"""Learns from reported usage how a provider's count differs from ours."""

from floodmark.tokens import Calibration

_LEAST_SLOPE = 0.5
_MOST_SLOPE = 4.5
# A report this many times above or below what was expected is believed only when the next agrees with it.
_DOUBT_ABOVE = 5
_DOUBT_BELOW = 2.5
_AGREEMENT = 1.5
# What a provider adds unseen: usually a chat template and a preamble on tools, at most a whole hidden prompt.
_USUAL_OVERHEAD_TOKENS = 600
_MOST_OVERHEAD_TOKENS = 40_000
# The slope follows about this many tokens of recent change, and starts with the weight of a few.
_MEMORY_TOKENS = 20_000
_STARTING_WEIGHT_TOKENS = 200


def observe(calibration: Calibration, counted: int, reported: int) -> Calibration:
    """Take in that a request which we counted as `counted` tokens was `reported` by the provider.

    The line goes through the latest report, so only what changed since then is estimated. Its slope comes from
    the changes between reports, in which a constant overhead cancels out.
    """
    if counted <= 0 or reported < counted * _LEAST_SLOPE / 2:
        return calibration
    if _is_believable(calibration, counted, reported):
        sums = _extended(calibration, counted, reported) if calibration.samples else None
        return _through(calibration, counted, reported, sums or _started(calibration.slope, counted, reported))
    ratio = reported / counted
    confirmed = calibration.doubted_ratio and 1 / _AGREEMENT < ratio / calibration.doubted_ratio < _AGREEMENT
    # One report is no better than the next: of two that disagree, the one nearer our own count wins.
    corrects_the_first = calibration.samples == 1 and 1 / _AGREEMENT < ratio < _MOST_SLOPE
    if confirmed or corrects_the_first:
        return _through(calibration, counted, reported, _started(calibration.slope, counted, reported))
    return calibration.model_copy(update={"doubted_ratio": ratio})


def _is_believable(calibration: Calibration, counted: int, reported: int) -> bool:
    expected = calibration.corrected(counted)
    if not calibration.samples:
        return expected / _DOUBT_BELOW <= reported <= max(counted * _DOUBT_ABOVE, counted + _MOST_OVERHEAD_TOKENS)
    # After a compaction, what was taken for an offset may turn out to shrink with the context.
    in_proportion = calibration.last_reported * counted / max(1, calibration.last_counted)
    return min(expected, in_proportion) / _DOUBT_BELOW <= reported <= expected * _DOUBT_ABOVE


def _started(slope: float, counted: int, reported: int) -> tuple[float, float]:
    """The sums after one report, which cannot tell an offset from a slope.

    Slope is the safer guess where it can explain the report: it errs high as the context grows, and it does not
    claim that no compaction could make room.
    """
    if reported / counted <= _MOST_SLOPE:
        slope = max(slope, (reported - _USUAL_OVERHEAD_TOKENS) / counted)
    weight = _STARTING_WEIGHT_TOKENS + counted / 20
    return weight, weight * min(slope, reported / counted)


def _extended(calibration: Calibration, counted: int, reported: int) -> tuple[float, float]:
    ours, theirs = calibration.counted_change, calibration.reported_change
    change = counted - calibration.last_counted
    # A change that no slope explains is a step in the offset: a hidden reminder, or thinking that was dropped.
    if change and _LEAST_SLOPE <= (slope := (reported - calibration.last_reported) / change) <= _MOST_SLOPE:
        ours, theirs = ours + abs(change), theirs + abs(change) * slope
    fade = _MEMORY_TOKENS / max(ours, _MEMORY_TOKENS)
    return ours * fade, theirs * fade


def _through(calibration: Calibration, counted: int, reported: int, sums: tuple[float, float]) -> Calibration:
    ours, theirs = sums
    # No steeper than the line from the origin, so the offset is never negative.
    slope = max(_LEAST_SLOPE, min(theirs / ours if ours else calibration.slope, reported / counted))
    return Calibration(
        slope=slope,
        offset=max(0, reported - slope * counted),
        samples=calibration.samples + 1,
        last_counted=counted,
        last_reported=reported,
        counted_change=ours,
        reported_change=theirs,
    )
