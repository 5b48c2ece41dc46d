"""Gives a context the cache markers of the request that it is sent for."""

from bisect import bisect_right
from functools import cache

from floodmark import jsontext
from floodmark.providers.moving_markers import is_marked, marker_offsets, moved
from floodmark_gateway.proxy.notes import Note
from floodmark_gateway.proxy.reading import Reading


def marked_as_asked(reading: Reading, note: Note | None, shown: list[bytes]) -> list[bytes]:
    """`shown` ends where the history does, without its note."""
    envelope, total = reading.envelope, len(reading.ends)
    found = {bisect_right(reading.ends, at) for at in marker_offsets(reading.body) if at >= len(envelope.before)}
    marked = [position for position, message in enumerate(shown) if any(marker_offsets(message))]
    if not (found or marked):
        return shown
    start = max(total - 2, 0)
    tail = note.taken_from(reading.messages(start)) if note else reading.messages(start)
    asked = {at: reading.messages(at, at + 1)[0] for at in found if at < start} | dict(enumerate(tail, start))
    wanted = {at - start - len(tail): jsontext.well_formed(each) for at, each in asked.items() if is_marked(each)}
    read = cache(lambda position: jsontext.decode(shown[position]))
    changed = moved(envelope.provider, envelope.fields, wanted, read, len(shown), marked)
    return [jsontext.encode(changed[at]) if at in changed else message for at, message in enumerate(shown)]
