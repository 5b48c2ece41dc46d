"""The ledger's weights, chosen on half of the recorded runs. `docs/benchmarks.md` has the method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # A statement's weight, by where it comes from.
    user: float = 10
    turn: float = 40
    vital: float = 45
    note: float = 25
    outlier: float = 30
    said: float = 4
    call: float = 3
    wrote: float = 1.2
    result: float = 1
    # Factors on that.
    doubtful_rule: float = 5
    opening: float = 2
    ending: float = 4
    field: float = 2.4
    code: float = 0.4
    frame: float = 0.3
    catalogue: float = 0.2
    reason: float = 2
    announcement: float = 0.1
    # Added for the first mention of a failure in a result, and for an error or a verdict as tools print them.
    failure: float = 2
    cause: float = 12
    # A term's worth, by its kind.
    path: float = 4.5
    name: float = 3.5
    number: float = 1.1
    word: float = 0.55
    # Factors on that: if a hint names it, and each time that it is shown.
    hinted: float = 10
    shown: float = 0.3
    # Added for a path or an id that is shown nowhere yet: in a call, a field, and other text.
    handle: float = 55
    call_pull: float = 1.5
    text_pull: float = 0.2
    # Each of these halves a weight.
    age_messages: float = 600
    like_statements: float = 4
    turn_statements: float = 5
    # Of what a compaction leaves free, the share of the newest exchanges.
    newest_share: float = 0.06
    # How much more of a tiny room is kept than `target_mark` says, and the room at which that has halved.
    tight_gain: float = 0.85
    tight_room_tokens: float = 4500


TUNING = Tuning()
