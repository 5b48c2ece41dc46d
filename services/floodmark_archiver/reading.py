"""Reads a task's log in groups of bounded size, leaving the JSON unparsed for a thread to do."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from floodmark import jsontext
from floodmark.batches import by_size
from floodmark.history import Entry, TaskKey
from floodmark.tasks.records import Records, body_row, space_of

_GROUP_MESSAGES = 256
_GROUP_BYTES = 1 << 20


class Logged(NamedTuple):
    entry: Entry
    body: bytes


async def read_log(records: Records, key: TaskKey, first: int, end: int) -> AsyncIterator[list[Logged]]:
    for start in range(first, end, _GROUP_MESSAGES):
        entries = await records.entries(key, range(start, min(start + _GROUP_MESSAGES, end)))
        for group in by_size(entries, lambda each: each.size_bytes, _GROUP_BYTES):
            bodies = await read_bodies(records, key, [entry.seq for entry in group])
            yield list(map(Logged, group, bodies))


async def read_bodies(records: Records, key: TaskKey, seqs: Sequence[int]) -> list[bytes]:
    rows = await records.store.read(space_of(key), [body_row(seq) for seq in seqs])
    moved = [seq for seq, row in zip(seqs, rows, strict=True) if row is None]
    cold = await records.bodies(key, moved) if moved else {}
    return [row or jsontext.encode(cold[seq]) for seq, row in zip(seqs, rows, strict=True)]
