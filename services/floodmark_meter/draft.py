"""A view being worked on, with the messages that it shows and a running count."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from floodmark import jsontext, providers
from floodmark.history import Branch, Note, View, rendering
from floodmark.history.view import OWN_MESSAGE, WHOLE_MESSAGE, NoteKind
from floodmark.jsontext import Json
from floodmark.wire import Format
from floodmark_meter.counting import MESSAGE_TOKENS, Logged, Scale

_JOINT_TOKENS = 2

Exchange = list[Logged]
"""An assistant's reply and all that follows it up to the next one. Any of them can be left out on its own."""


class Shown(NamedTuple):
    message: Json
    digest: str
    size_bytes: int
    marked: bool


class Rendering(NamedTuple):
    """Extended while messages are only appended, so that a step costs what its own messages cost."""

    messages: list[Json]
    marked: list[int]
    """The positions that hold cache markers."""
    size_bytes: int

    def extended(self, shown: list[Shown]) -> "Rendering":
        marked = [len(self.messages) + position for position, each in enumerate(shown) if each.marked]
        size_bytes = self.size_bytes + sum(each.size_bytes for each in shown)
        return Rendering(self.messages + [each.message for each in shown], self.marked + marked, size_bytes)


class Draft:
    def __init__(self, format: Format, scale: Scale, view: View, branch: Branch, visible: Iterable[Logged]) -> None:
        self.format, self.scale, self.branch = format, scale, branch
        self.base = view
        """As it was last stored."""
        self.view = view
        self.logged: dict[int, Logged] = {}
        self.tokens = 0
        self.logged_bytes = 0
        self._part_tokens: dict[int, list[int]] = {}
        self._note_tokens: dict[int, int] = {}
        self._shown: dict[int, Shown] = {}
        self._rendering: Rendering | None = None
        self._unrendered: list[Logged] = []
        for logged in visible:
            self.append(logged)
        for seq in view.notes:
            self._recount_notes(seq)

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.logged, twin._shown = self.logged.copy(), self._shown.copy()
        twin._unrendered = self._unrendered[:]
        twin._part_tokens, twin._note_tokens = self._part_tokens.copy(), self._note_tokens.copy()
        if self.changed:
            twin.view = _editable(self.view)
        return twin

    def on_scale(self, scale: Scale) -> "Draft":
        """A copy, counted for another model if need be."""
        if scale is self.scale:
            return self.copy()
        twin = Draft(self.format, scale, _editable(self.view), self.branch, self.logged.values())
        twin.base, twin.view = self.base, twin.view if self.changed else self.base
        return twin

    @property
    def changed(self) -> bool:
        return self.view is not self.base

    def edit(self) -> View:
        self._rendering = None
        if not self.changed:
            self.view = _editable(self.view)
        return self.view

    def append(self, logged: Logged) -> None:
        tokens = logged.tokens(self.scale)
        if whole := (faces := self.view.faces.get(logged.seq, {})).get(WHOLE_MESSAGE):
            tokens = self._stand_in_tokens(logged, whole)
        elif faces:
            tokens = [self._face_tokens(logged, at, faces[at]) if at in faces else n for at, n in enumerate(tokens)]
        self.logged[logged.seq], self._part_tokens[logged.seq] = logged, tokens
        self.tokens += MESSAGE_TOKENS + sum(tokens)
        self.logged_bytes += logged.entry.size_bytes
        if self._rendering is not None:
            self._unrendered += (logged,)

    def part_tokens(self, seq: int) -> list[int]:
        return self._part_tokens[seq]

    def size(self, messages: Iterable[Logged]) -> int:
        """As shown, without notes."""
        return sum(MESSAGE_TOKENS + sum(self._part_tokens[logged.seq]) for logged in messages)

    def has_face(self, seq: int, part: int) -> bool:
        return part in (faces := self.view.faces.get(seq, {})) or WHOLE_MESSAGE in faces

    def stand_in(self, logged: Logged, text: str) -> None:
        """Shows a plain reply in place of the whole message."""
        tokens = self._stand_in_tokens(logged, text)
        self.edit().faces[logged.seq] = {WHOLE_MESSAGE: text}
        self.tokens += sum(tokens) - sum(self._part_tokens[logged.seq])
        self._part_tokens[logged.seq] = tokens
        self._shown.pop(logged.seq, None)

    def set_face(self, logged: Logged, part: int, text: str | None) -> int:
        """The tokens freed. A face that would free none is not put on."""
        seq, tokens = logged.seq, self._face_tokens(logged, part, text)
        freed = self._part_tokens[seq][part] - tokens
        if freed <= 0 and text is not None and logged.parts[part].kind != "media":
            return 0
        faces = self.edit().faces
        faces[seq] = faces.get(seq, {}) | {part: text}
        self._part_tokens[seq] = [*self._part_tokens[seq][:part], tokens, *self._part_tokens[seq][part + 1 :]]
        self.tokens -= freed
        self._shown.pop(seq, None)
        return freed

    def set_faces(self, logged: Logged, faces: Mapping[int, str]) -> None:
        seq, old = logged.seq, self._part_tokens[logged.seq]
        self.edit().faces[seq] = self.view.faces.get(seq, {}) | dict(faces)
        tokens = [self._face_tokens(logged, at, faces[at]) if at in faces else n for at, n in enumerate(old)]
        self.tokens += sum(tokens) - sum(old)
        self._part_tokens[seq] = tokens
        self._shown.pop(seq, None)

    def fold(self, exchange: Exchange) -> None:
        view = self.edit()
        self.tokens -= self.size(exchange)
        for logged in exchange:
            self.logged_bytes -= logged.entry.size_bytes
            for table in (self.logged, self._part_tokens, self._shown, view.faces, view.notes):
                table.pop(logged.seq, None)
            self._recount_notes(logged.seq)

    def add_note(self, seq: int, kind: NoteKind, text: str) -> None:
        notes = self.edit().notes
        notes[seq] = [*notes.get(seq, ()), Note(kind=kind, text=text)]
        self._recount_notes(seq)

    def remove_notes(self, *kinds: NoteKind) -> None:
        for seq, notes in list(self.view.notes.items()):
            if len(kept := [note for note in notes if note.kind not in kinds]) < len(notes):
                self.edit().notes[seq] = kept
                if not kept:
                    del self.view.notes[seq]
                self._recount_notes(seq)

    def exchanges(self) -> list[Exchange]:
        exchanges: list[Exchange] = []
        for logged in self.logged.values():
            if logged.entry.opens or not exchanges:
                exchanges.append([])
            exchanges[-1].append(logged)
        return exchanges

    def last_exchange(self) -> Exchange:
        exchange = []
        for logged in reversed(self.logged.values()):
            exchange.append(logged)
            if logged.entry.opens:
                break
        return exchange[::-1]

    def instruction(self) -> Logged | None:
        """The latest."""
        return next((m for m in reversed(self.logged.values()) if m.entry.side == "user" and m.words), None)

    def beside_instruction(self) -> int:
        """Where a note for the work in hand goes."""
        return instruction.seq if (instruction := self.instruction()) else self.opening_seat()

    def opening_seat(self) -> int:
        """Where the ledger goes: with the user's first message, if the history opens with it or with a greeting."""
        if OWN_MESSAGE not in self.view.notes:
            for position, logged in enumerate(self.logged.values()):
                if position and logged.entry.opens:
                    break
                if logged.message.get("role") == "user":
                    return logged.seq
        return OWN_MESSAGE

    def current_tokens(self) -> int:
        exchange, instruction = self.last_exchange(), self.instruction()
        if instruction and instruction.seq < exchange[0].seq:
            exchange.append(instruction)
        return self.size(exchange)

    def rendered(self) -> Rendering:
        if self._rendering is None:
            self._rendering = Rendering([], [], 0).extended(self._all_shown())
        elif self._unrendered:
            self._rendering = self._rendering.extended([self._show(logged) for logged in self._unrendered])
        self._unrendered = []
        return self._rendering

    def _all_shown(self) -> list[Shown]:
        own = [_measured(message) for message in rendering.own_message(self.view)]
        return own + [self._show(logged) for logged in self.logged.values()]

    def seal(self, step: int) -> View | None:
        """The view to store, if it has changed."""
        if not self.changed:
            return None
        view = self.view
        view.id, view.parent = step, self.base.id
        view.length, view.tip, view.shown = self.branch.length, self.branch.tip, list(self.logged)
        view.clamped = [seq for seq in dict.fromkeys(view.clamped) if seq in view.faces]
        view.digests = [shown.digest for shown in self._all_shown()]
        self.base = view
        return view

    def _show(self, logged: Logged) -> Shown:
        if (shown := self._shown.get(logged.seq)) is None:
            message, entry = rendering.show(self.format, self.view, logged.seq, logged.message), logged.entry
            if message is logged.message:
                shown = Shown(message, entry.digest, entry.size_bytes, providers.marker_count(message) > 0)
            else:
                shown = _measured(message)
            self._shown[logged.seq] = shown
        return shown

    def _stand_in_tokens(self, logged: Logged, text: str) -> list[int]:
        return [0 if position else self.scale.count(text) for position in range(len(logged.parts))]

    def _face_tokens(self, logged: Logged, part: int, text: str | None) -> int:
        return 0 if text is None else self.scale.part(logged.parts[part], text)

    def _recount_notes(self, seq: int) -> None:
        tokens = sum(self.scale.count(note.text) + _JOINT_TOKENS for note in self.view.notes.get(seq, ()))
        tokens += MESSAGE_TOKENS if tokens and seq == OWN_MESSAGE else 0
        self.tokens += tokens - self._note_tokens.pop(seq, 0)
        if tokens:
            self._note_tokens[seq] = tokens
        self._shown.pop(seq, None)


def _editable(view: View) -> View:
    """The tables' values are replaced and never changed in place, so they can be shared."""
    return view.model_copy(update={"faces": view.faces.copy(), "notes": view.notes.copy(), "clamped": view.clamped[:]})


def _measured(message: Json) -> Shown:
    return Shown(message, providers.digest(message), len(jsontext.encode(message)), providers.marker_count(message) > 0)
