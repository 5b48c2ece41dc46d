"""Texts that the caller wants kept word for word."""

from collections.abc import Iterable

from floodmark.wire import Action
from floodmark_meter.context.draft import Draft
from floodmark_meter.context.messages import LoggedMessage


def show_pins(draft: Draft, pins: list[str], staying: Iterable[LoggedMessage]) -> list[Action]:
    """Notes the pins that none of the `staying` messages shows. A note that has them all is left where it is."""
    notes = [note for notes in draft.view.notes.values() for note in notes if note.kind == "pins"]
    if not pins and not notes:
        return []
    shown = "\0".join(
        part.text
        for logged in staying
        for position, part in enumerate(logged.parts)
        if part.kind == "text" and not draft.is_replaced(logged.seq, position)
    )
    missing = [pin for pin in pins if pin not in shown]
    noted = {pin for note in notes for pin in note.pins}
    if all(note.pins for note in notes) and set(missing) <= noted <= set(pins):
        return []
    before = draft.tokens
    draft.remove_notes("pins")
    if missing:
        draft.add_note(
            draft.beside_instruction(), "pins", "\n".join(["[Pinned for the whole task:]", *missing]), missing
        )
    return [Action(kind="pinned", tokens=max(draft.tokens - before, 0))]
