"""The table through which every change of level goes."""

from enum import Enum, IntEnum
from functools import reduce


class Rung(IntEnum):
    PASS = 0
    TRIM = 1
    SUMMARISE = 2
    RECALL = 3
    PAUSE = 4


class Signal(Enum):
    OVER_MARK = "over the start mark"
    LEDGER_FULL = "the ledger outgrew its share"
    BLOCKS_FULL = "the blocks outgrew theirs, or there are none"
    CANNOT_FIT = "required state cannot fit"
    THRASHING = "compactions without progress"
    REFUSED = "the provider refused the minimal state"
    RESUMED = "resumed, or it now fits"


TRANSITIONS: dict[tuple[Rung, Signal], Rung] = {
    (Rung.PASS, Signal.OVER_MARK): Rung.TRIM,
    (Rung.TRIM, Signal.LEDGER_FULL): Rung.SUMMARISE,
    (Rung.TRIM, Signal.CANNOT_FIT): Rung.PAUSE,
    (Rung.TRIM, Signal.THRASHING): Rung.PAUSE,
    (Rung.TRIM, Signal.REFUSED): Rung.PAUSE,
    (Rung.SUMMARISE, Signal.BLOCKS_FULL): Rung.RECALL,
    (Rung.PAUSE, Signal.RESUMED): Rung.PASS,
}


def follow(rung: Rung, *signals: Signal) -> Rung:
    return reduce(lambda at, signal: TRANSITIONS[at, signal], signals, rung)
